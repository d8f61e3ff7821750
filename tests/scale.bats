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
