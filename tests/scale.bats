#!/usr/bin/env bats
# Memory, with very deep stacks and with very many threads.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
}

# within MIB COMMAND...: under a cap on its memory, unless a sanitizer needs terabytes.
within() {
    if [[ -n ${SANITIZED:-} ]]; then "${@:2}"; else prlimit --data=$(($1 << 20)) "${@:2}"; fi
}

has_whole_stacks() {
    session_is test ".stacks.whole >= $1"
}

@test "60,000 waits in ever new stacks of 1,000 frames fit the daemon and the report" {
    start_daemon
    start_workload pingpong --wait --depth 500 --stacks 1000000000 --seconds 170
    attach
    release_workload
    PATIENCE_SECONDS=150 wait_until has_whole_stacks 60000
    dial9ctl detach test
    stop "$WORKLOAD" KILL || true
    [[ -n ${SANITIZED:-} ]] || assert [ "$(awk '/^VmHWM/ { print $2 }' "/proc/$DAEMON/status")" -lt $((280 << 10)) ]

    within 160 dial9ctl report test --json --top 40 >report.json
    check 'each(5; report.top_waits[].stack | select(length > 500); runs_through(["via_(zero|one)", "take_turn"]))'
}

@test "running out of memory is an error, and leaves no output" {
    [[ -z ${SANITIZED:-} ]] || skip "a sanitizer needs terabytes"
    dial9ctl record -o deep.d9 -- pingpong --depth 500 --stacks 1000000000 --seconds 1 >/dev/null
    mkdir out
    for mib in 3 4 6; do
        refuses 1 'out of memory.*--last' within "$mib" dial9ctl report deep.d9 --json
        refuses 1 'out of memory' within "$mib" dial9ctl export deep.d9 -o out/deep.pprof
    done
    assert_equal "$(ls -A out)" ''
}

@test "of 60,000 threads the short-lived are summed, exactly, and the viewer opens" {
    dial9ctl record -o crowd.d9 -- procession
    within 100 dial9ctl report crowd.d9 --json >report.json
    check 'report | (.lost_events | equals(0)),
           (.threads | (length | between(5000; 20003)),
                       (sum(.[] | .summed_threads // 1) | equals(60002)),
                       (sum(.[].switches) | equals($switches)),
                       (map(select(.summed_threads and .name == "passer-by") | .tid) | equals([0])),
                       each(1; .[] | select(.name == "lingerer"); .sleeping_ns | at_least(2.9e8)))
    ' --argjson switches "$(dial9ctl events crowd.d9 --type switch_out --json | wc -l)"
    run -0 dial9ctl report crowd.d9
    assert_output --partial '60,002 threads'
    assert_line --regexp '^ +- +- +passer-by \([0-9,]+ ended\)'

    dial9ctl view crowd.d9
    echo '{}' >workload.out
    node "$BATS_TEST_DIRNAME/viewer/scenarios.mjs" crowd.d9 crowd.html totals
}
