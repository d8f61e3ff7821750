#!/usr/bin/env bats
# Findings and diff, on one recording of troubles whose lengths the workload logged itself.
# why.bats has the findings of real servers, and unit/findings_test.c the thresholds.
# shellcheck disable=SC2016

load lib/helpers

FINDING='def finding($kind; $function): [.findings[] | select(.kind == $kind and .function == $function)]
    | if length == 1 then .[0] else fail("one \($kind) in \($function)") end;'

# record_troubles PROGRAM NAME
record_troubles() {
    start_workload "$1"
    attach
    run_workload
    dial9ctl detach test >/dev/null
    dial9ctl snapshot test -o "$BATS_FILE_TMPDIR/$2.d9"
}

setup_file() {
    open_test
    configure 'segment-time = 200ms'
    start_daemon
    record_troubles troubles trace
    cp workload.out "$BATS_FILE_TMPDIR"
    mkdir "$BATS_FILE_TMPDIR/digests"
    stop_daemon
    cp data/sessions/test/*.digest "$BATS_FILE_TMPDIR/digests"
    close_test
}

setup() {
    open_test
    cp -r "$BATS_FILE_TMPDIR"/{trace.d9,workload.out,digests} .
    dial9ctl report trace.d9 --json >report.json
    CALM_START=$(jq 'select(.event == "calm").start_ns' workload.out)
    CALM_END=$(jq 'select(.event == "calm").time_ns' workload.out)
}

@test "each trouble is a finding with its thread, time, place and culprit, ranked by time lost" {
    check "$FINDING"'
        def matches($event): logged($event) as $wait |
            (.tid | equals($wait.tid)), (.severity | expect("a warning"; . != "info")),
            (.time_ns | between($wait.start_ns; $wait.time_ns)),
            (.duration_ns | between(5e7; $wait.time_ns - $wait.start_ns));
        report | ([.findings[].duration_ns] | equals(sort | reverse)),
        (finding("lock_contention"; "look_up") | matches("lock"),
            (.culprit | (.tid | equals(workload_pid)), (.stack | runs_through(["rebuild_index"])))),
        (finding("page_fault_wait"; "touch_page") | matches("fault")),
        (finding("full_buffer"; "send_log") | matches("pipe")),
        (finding("uneven_workers"; null) | [.tid, .pool] | equals([logged("crunched").tid, "worker-*"]))'

    run -0 dial9ctl report trace.d9 --top 20
    assert_output --regexp 'Findings.*lock_contention.*look_up.*rebuild_index.*\$ dial9ctl why.*Threads'
    check_output '[.findings[] | select(.kind | IN("run_queue_delay", "noisy_neighbour") | not)] | equals([])' \
        dial9ctl report trace.d9 --json --since "$CALM_START" --until "$CALM_END"
}

@test "a finding's command leads to its stall, whatever the trace is called" {
    local name command
    for name in "it's \$(touch ran); a.d9" $'new\nline\e\'; touch ran #\xff.d9' -dash.d9; do
        cp trace.d9 "./$name"
        command=$(dial9ctl report --json -- "$name" |
            jq -r '.findings[] | select(.function == "look_up").command')
        check_output '.stalls[0] | (.tid | equals(logged("lock").tid)), calls("look_up")' \
            env TZ=Asia/Tokyo bash -c "$command --json"
    done
    assert [ ! -e ran ]
}

@test "digests give the same findings, and say that they do" {
    check_output "$FINDING"'
        (report | finding("lock_contention"; "look_up")) as $exact |
        (finding("lock_contention"; "look_up") | .from_digests, (.message | test("from digests")),
            (def core: [.tid, .time_ns, .duration_ns, .longest_ns, .count, .severity, .culprit];
             core | equals($exact | core))),
        ($exact.from_digests | not), finding("page_fault_wait"; "touch_page").from_digests' \
        dial9ctl report digests --json
    run -0 bash -c "$(jq -r '.findings[] | select(.function == "look_up").command' output.json)"
    assert_output --partial look_up
}

@test "diff finds what is new in a window, by the second" {
    local calm=(--base-since "$CALM_START" --base-until "$CALM_END")
    check_output '
        .source.recorded_ns as $length |
        (.base.recorded_ns | equals(logged("calm") | .time_ns - .start_ns)),
        (.findings[] | select(.source.function == "look_up") | (.verdict | equals("new")),
            (.source.duration_ns as $lost | .change_ns_per_s | near($lost * 1e9 / $length; 1))),
        ([.states[].base_ns_per_s] | add | near(1e9; 5)),
        (first(.threads[] | select(.state == "running")).name | equals("worker-*")),
        (.cpu_stacks[0] | calls("crunch"), .change_ns_per_s > 0),
        any(.wait_stacks[]; calls("look_up") and .base_ns_per_s == 0 and (.idle | not))' \
        dial9ctl diff trace.d9 trace.d9 "${calm[@]}" --since "$CALM_END" --json --top 50
    run -0 dial9ctl diff trace.d9 trace.d9 --since "$CALM_START" --until "$CALM_END" --top 20
    assert_output --regexp 'gone: [a-z]+ lock_contention'

    refuses 1 'in the base: .* covers 20' dial9ctl diff trace.d9 trace.d9 --base-until 2001-01-01
    refuses 2 'no length' dial9ctl diff trace.d9 trace.d9 --since -1ms --until -1ms
}

@test "diff matches stacks and findings across builds and PIDs" {
    start_daemon
    "${CC:-cc}" -D_GNU_SOURCE -I"$REPOSITORY" -O0 -pthread -o rebuilt \
        "$REPOSITORY"/tests/workloads/{troubles.c,common/workload.c}
    record_troubles ./rebuilt rebuilt
    check_output '
        each(1; .findings[] | select(.source.function == "look_up"); .base.pid != null and .base.pid != .source.pid),
        any(.wait_stacks[]; calls("look_up") and .base_ns_per_s > 0 and .source_ns_per_s > 0)' \
        dial9ctl diff trace.d9 "$BATS_FILE_TMPDIR/rebuilt.d9" --json --top 100
}

@test "times may be pasted from logs, and one outside the trace names its range" {
    local seconds wanted format
    export TZ=America/New_York
    seconds=$(($(date +%s --date "$(jq -r .time report.json)") + 1))
    wanted=$(date -u +%FT%T.000000000Z --date "@$seconds")
    for format in %T %s '%b %e %T' '[%d/%b/%Y:%T %z]' '%d %b %Y %T.000' '%F %T,000' '%F %T.000 %Z'; do
        check_output ".time | equals(\"$wanted\")" \
            dial9ctl report trace.d9 --json --since "$(date "+$format" --date "@$seconds")"
    done
    check_output ".time | equals(\"$wanted\")" \
        env TZ=ChST-10 dial9ctl report trace.d9 --json --since "$(TZ=ChST-10 date --date "@$seconds")"
    refuses 1 'outside trace.d9, which covers 20.* to 20.* E[SD]T' \
        dial9ctl report trace.d9 --since $((seconds + 864000))
}
