#!/usr/bin/env bats
# Waits whose kernel stack alone would misjudge them, in the real libraries.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
    start_daemon
    retry_if_hooks_are_skipped
}

SOURCES=$BATS_TEST_DIRNAME/workloads/runtimes

# record_program COMMAND...: leaves what `why` says of the main thread in why.json and why.txt.
record_program() {
    start_workload "$@"
    attach --session "s$((++SESSIONS))"
    run_workload
    finish_session "s$SESSIONS"
    dial9ctl why "s$SESSIONS" --tid "$WORKLOAD" --top 10 --json >why.json
    dial9ctl why "s$SESSIONS" --tid "$WORKLOAD" --top 10 | tee why.txt
    stop "$WORKLOAD" || true
}

@test "SQLite's sleeps and retries are one wait for a lock" {
    record_program /usr/bin/python3 "$SOURCES/disguised.py" busy_database
    check 'logged("stall").duration_ns as $truth
           | first(input.stalls[] | select(.wait == "lock")) // {}
           | .duration_ns | between($truth / 2; $truth)' why.json
    assert grep -q 'SQLite database locked' why.txt
    check '[report.findings[].kind] | index("lock_contention") | at_least(0)'
}

@test "two small writes wait for a delayed ACK" {
    record_program /usr/bin/python3 "$SOURCES/disguised.py" small_writes
    check 'logged("stall").duration_ns | at_least(38e6)'
    assert grep -q 'delayed ACK' why.txt
}

@test "a descriptor table that grows waits for RCU" {
    record_program /usr/bin/python3 "$SOURCES/disguised.py" many_descriptors
    assert grep -q "growing the process's descriptor table" why.txt
}

@test "musl's stdio lock is a lock, however musl is linked" {
    local linking
    for linking in -static -pie; do
        musl-gcc -O2 "$linking" -o "stdio$linking" "$SOURCES/stdio_lock.c"
        record_program "./stdio$linking"
        check 'input.stalls[0] | (.wait | equals("lock")), (.duration_ns | at_least(150e6))' why.json
        assert grep -q 'for a lock in main' why.txt
    done
}
