#!/usr/bin/env bats
# `why --at` leads with the cause of a few planted incidents. In each the time goes to a wait, so
# other work on the CPUs does not change the verdict. `make bench-incidents` has them all.

bats_load_library bats-support
bats_load_library bats-assert

setup() {
    ((EUID == 0)) || skip "needs root"
}

explains() {
    KEPT=$BATS_TEST_TMPDIR "$BATS_TEST_DIRNAME/run" "$1" 3>&-
    cat "$BATS_TEST_TMPDIR/$1.why.txt"
    assert_equal "$(jq -r .verdict "$BATS_TEST_TMPDIR/scores.jsonl")" true
}

@test "a sleep in Redis's loop is blamed on its command" {
    explains redis_sleep
}

@test "a stopped Redis is said to be stopped" {
    explains redis_stopped
}

@test "a row lock in PostgreSQL is blamed on the backend that sleeps with it" {
    explains postgres_row_lock
}

@test "a child that Node.js waits for is blamed for the loop's delay" {
    explains node_child
}

@test "delayed ACKs are named, though Redis's timer splits its waits for them" {
    explains gunicorn_delayed_ack
}
