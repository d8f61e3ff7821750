#!/usr/bin/env bats
# The lengths of turns by role: in report, diff, digests and metrics, against a server's own log.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
    start_daemon
}

# On a busy machine a thread may find its next request waiting, and serve two in one turn.
ROLES='
    def role($pool): [.turns[] | select(.role | startswith("requests/\($pool)"))]
        | if length == 1 then .[0] else fail("one role of \($pool)") end;
    def lengths($pool): [report.threads[] | select(.name | startswith($pool)).tid] as $tids
        | [logged("request") | select(.tid | IN($tids[])) | .time_ns - .start_ns] | sort;
    def agrees_with($logged; $margin):
        (.count | between(0.85 * ($logged | length); $logged | length + 2)),
        (.p50_ns / $logged[($logged | length) / 2 | floor] | near(1; $margin)),
        (.total_ns / ($logged | add) | near(1; 0.25));'

@test "report gives each role's turns as the server logged them, and honours filters and windows" {
    record_scenario requests roles
    check "$ROLES"'report | (role("heavy") | agrees_with(lengths("heavy"); 0.1), .threads == 1),
        (role("light") | agrees_with(lengths("light"); 0.1), .threads == 2),
        (.turns | map(.total_ns) | . == (sort | reverse)),
        each(2; .turns[] | [.p50_ns, .p90_ns, .p99_ns, .p999_ns, .max_ns]; . == sort)'
    check_output "$ROLES"'(.turns | length == 1),
        (role("light") | agrees_with(lengths("light-2"); 0.1), .threads == 1)' \
        dial9ctl report test --thread light-2 --json

    local middle
    middle=$(jq '(.start_ns + .end_ns) / 2 | floor' report.json)
    dial9ctl report test --until "$middle" --json >first.json
    dial9ctl report test --since "$middle" --json >second.json
    check "$ROLES"'[inputs | role("heavy").count] | (min > 0), (add | equals(report | role("heavy").count))' \
        first.json second.json

    run -0 dial9ctl report test
    assert_line --regexp '^ +count +total +p50 +p90 +p99 +p99.9 +max +threads +role$'
    assert_line --regexp ' 2 +requests/light'
}

@test "the timeouts of a loop that waits for work are no requests" {
    record_scenario requests ticks
    check "$ROLES"'report | (.threads[] | select(.name == "ticking").switches | at_least(150)),
        (role("ticking") | (.count | between(25; 60)), (.p50_ns | at_least(2e6)))'
}

@test "digests keep each role's turns, by thread" {
    stop_daemon
    configure 'segment-time = 500ms'
    start_daemon
    record_scenario requests roles
    dial9ctl report test --thread light-1 --json >one.json
    rm data/sessions/test/*.d9
    local same='def same($whole): .digests.count > 1, each(1; [.turns, $whole.turns] | transpose[];
        (map([.role, .threads, .count, .total_ns, .max_ns]) | .[0] as $kept | .[1] | equals($kept)),
        (.[0].p50_ns / .[1].p50_ns, .[0].p99_ns / .[1].p99_ns | near(1; 0.08)));'
    dial9ctl report data/sessions/test --json >digested.json
    check "$same"'input | same(report)' digested.json
    dial9ctl report data/sessions/test --thread light-1 --json >digested.json
    check "$same"'input as $whole | input | same($whole)' one.json digested.json
}

@test "diff compares the percentiles of each role" {
    record_scenario requests roles
    dial9ctl snapshot test -o base.d9
    start_workload requests slower-roles
    dial9ctl attach "$WORKLOAD" --session slower
    run_workload
    finish_session slower
    dial9ctl report base.d9 --json >base.json
    dial9ctl diff base.d9 slower --json >diff.json
    check "$ROLES"'(input | role("light")) as $base | input | role("light")
        | (.base.p50_ns | equals($base.p50_ns)), (.source.p50_ns / lengths("light")[100] | near(1; 0.1))' \
        base.json diff.json
    run -0 dial9ctl diff base.d9 slower
    assert_line --regexp '^Turns of requests/light.*: [0-9]+ in the base, [0-9]+ in the source$'

    dial9ctl diff base.d9 slower --thread heavy --json | satisfies '.turns | length == 1'
}

@test "metrics has a histogram of the turns that the trace has" {
    record_scenario requests roles
    check_output "$ROLES"'(report | role("heavy")) as $role
        | [.metrics[] | select(.name == "dial9_session_turn_seconds").samples[]
           | select(.labels | .session == "test" and .role == $role.role)
           | {key: (.labels.le // (.name | split("_")[-1])), value}] | from_entries
        | (.count, .["+Inf"] | equals($role.count)), (.sum * 1e9 | near($role.total_ns; 1000)),
          (.["0.002048"] | between(0; 2)),
          (.["0.008192"] | near(count(lengths("heavy")[] | select(. <= 8192000)); 20))' \
        dial9ctl metrics --json
}

@test "the roles in metrics are bounded and distinct whatever the threads are called" {
    start_workload requests many-roles
    attach
    run_workload
    finish_session
    dial9ctl metrics | tee metrics.prom | promtool check metrics
    grep '^dial9_session_turn_seconds_count' metrics.prom >counts
    assert_equal "$(sed 's/ [0-9]*$//' counts | sort | uniq -d)" ''
    assert [ "$(wc -l <counts)" -le 33 ]
    grep -F 'role="[other]"' counts
    check 'report.turns | (length | at_least(40)), (map(.count) | add | equals($counted))' \
        --argjson counted "$(awk '{ sum += $NF } END { print sum }' counts)"
}
