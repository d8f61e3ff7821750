#!/usr/bin/env bats
# The test suite's own rules on running a failed test again.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
}

# run_failing_test ASKS SKIPPED_TID: runs a test that records a ticker and fails, and leaves a line in
# `tries` for each try. No kernel skips a hook on request, so the test writes the witness's verdict.
run_failing_test() {
    ln -sfn "$BATS_TEST_DIRNAME/lib" lib
    printf '%s\n' 'load lib/helpers' '@test "it fails" {' \
        "echo >>$SCRATCH/tries; $1; start_ticker; attach; let_switch; finish_session" \
        "rm -f witness.out; echo \"{\\\"tid\\\": $2}\" >witness.out; false" '}' >failing.bats
    : >tries
    run -1 env -i PATH=/usr/bin BUILD="$BUILD" "$REPOSITORY/tests/run" failing.bats
    assert_equal "${lines[-1]}" '0 passed, 1 failed'
}

@test "a test is retried only if it asked, and a hook of a thread that it recorded was skipped" {
    run_failing_test retry_if_hooks_are_skipped '$WORKLOAD'
    assert_equal "$(wc -l <tries) ${lines[-2]}" '3 Retries: 2, of at most 3'
    run_failing_test retry_if_hooks_are_skipped '$DAEMON'
    assert_equal "$(wc -l <tries) ${lines[-2]}" '1 Retries: 0, of at most 3'
    run_failing_test true '$WORKLOAD'
    assert_equal "$(wc -l <tries) ${lines[-2]}" '1 Retries: 0, of at most 3'
}

@test "a run with more than three retries fails, though every test passed" {
    run -0 "$REPOSITORY/tests/tally" < <(printf '# retry: %s\n' a b c && echo 'ok 1 a')
    run -1 "$REPOSITORY/tests/tally" < <(printf '# retry: %s\n' a b c d && echo 'ok 1 a')
    assert_equal "${lines[-1]}" '1 passed, 1 failed'
}
