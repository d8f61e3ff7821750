# What every bats file loads. A file may define its own setup and teardown, which then call
# open_test and close_test.

bats_require_minimum_version 1.5.0
bats_load_library bats-support
bats_load_library bats-assert
# shellcheck source=harness.bash
source "$BATS_TEST_DIRNAME/lib/harness.bash"
# shellcheck source=cgroups.bash
source "$REPOSITORY/tests/lib/cgroups.bash"

open_test() {
    ((EUID == 0)) || skip "needs root"
    open_scratch
    touch workload.out events.json report.json
}

setup() {
    open_test
    start_daemon
}

# Some kernels run no tracing hook while certain tasks are on the CPU. The trace then rightly has
# unknown time, and a test that looks for a particular wait cannot be judged. Such a test calls this
# before it starts its workload. If it fails, and hook-witness has seen the kernel skip a hook of a
# thread that it recorded, it runs again, at most twice.
retry_if_hooks_are_skipped() {
    [[ -z ${EVERY_HOOK_RUNS:-} ]] || return 0
    start witness hook-witness "$BASHPID"
    WITNESS=$STARTED_PID
    wait_until has_logged ready witness
}

recorded_tids() {
    local trace
    for trace in data/sessions/* ./*.d9; do
        timeout 10 dial9ctl report "$trace" --json 2>/dev/null || true
    done | jq '.threads[].tid'
}

kernel_skipped_hooks() {
    # shellcheck disable=SC2016
    stop "$WITNESS" && recorded_tids |
        jq -es --slurpfile seen witness.out 'any(IN($seen[].tid))' >/dev/null
}

# tests/tally counts the lines that this prints.
retry_if_unjudged() {
    if [[ -n ${WITNESS:-} && -z ${BATS_TEST_COMPLETED:-} ]] && ((BATS_TEST_TRY_NUMBER <= 2)) &&
        kernel_skipped_hooks; then
        echo "# retry: the kernel skipped a hook in: $BATS_TEST_DESCRIPTION" >&3
        # shellcheck disable=SC2034  # read by bats
        BATS_TEST_RETRIES=2
    fi
}

# Whatever a test did, its daemon must still stop cleanly.
close_test() {
    [[ -n ${SCRATCH:-} ]] || return 0
    local status=0
    [[ -z ${DAEMON:-} ]] || stop_daemon || status=$?
    ! grep -qs CRITICAL daemon.err || status=1
    ((status != 0)) || retry_if_unjudged
    tail -vn 20 ./*.err 2>/dev/null || true
    close_scratch
    ((status == 0)) || fail "dial9d did not stop cleanly: status $status"
}

teardown() {
    close_test
}

# check PROGRAM [JQ ARGUMENT]...: runs assertions in the vocabulary of checks.jq.
# A program that asserts nothing fails.
check() {
    local verdicts
    verdicts=$(jq -n "$(<"$REPOSITORY/tests/lib/checks.jq") $1" --slurpfile log workload.out \
        --slurpfile events events.json --slurpfile report report.json "${@:2}") || return
    assert_equal "$(sort -u <<<"$verdicts")" true
}

# check_output PROGRAM COMMAND...: the same, on the JSON that a command prints.
check_output() {
    "${@:2}" >output.json || return
    check "input | $1" output.json
}

status_is() {
    dial9ctl status --json | satisfies "$1"
}

# session_is NAME CONDITION
session_is() {
    status_is ".sessions[] | select(.name == \"$1\") | $2"
}

# attach [OPTION]...: records WORKLOAD as the session "test".
attach() {
    dial9ctl attach "$WORKLOAD" --session test "$@" >/dev/null
}

# read_trace SOURCE: loads it for `check`.
read_trace() {
    dial9ctl events "$1" --json >events.json
    dial9ctl report "$1" --json >report.json
}

finish_session() {
    dial9ctl detach "${1:-test}" >/dev/null
    read_trace "${1:-test}"
}

# record_scenario PROGRAM SCENARIO [ATTACH OPTION]...
record_scenario() {
    start_workload "$1" "$2"
    attach "${@:3}"
    run_workload
    finish_session
}

start_ticker() {
    start_workload diary tick
    release_workload
}

has_switched() {
    (($(kernel_switches "$WORKLOAD") >= $1))
}

# start_with_pid PID PROGRAM [ARGUMENT]...: like start_workload, for a PID that has been freed.
start_with_pid() {
    start workload with_pid "$@"
    wait_until has_logged ready
    WORKLOAD=$1
}

# Waits until the kernel has counted so many more switches of WORKLOAD.
let_switch() {
    wait_until has_switched $(($(kernel_switches "$WORKLOAD") + ${1:-20}))
}

# threads_are PID STATE: every thread is in that state of /proc, and has left its CPU.
threads_are() {
    ! grep -h '^State:' /proc/"$1"/task/*/status | grep -qv "^State:.$2" &&
        ! grep -q '^running' /proc/"$1"/task/*/syscall
}

# Stops a process, so that its counts in /proc stand still.
freeze() {
    kill -STOP "$1"
    wait_until threads_are "$1" T
}

# The daemon's own BPF links and perf events. Other daemons may be running.
attachments() {
    echo $(($(count_descriptors "$DAEMON" '*bpf?link*') + $(count_descriptors "$DAEMON" '*perf_event*')))
}

is_detached() {
    (($(attachments) == 0))
}

# other_daemon [OPTION]...: one that is expected to refuse to start.
other_daemon() {
    timeout 20 dial9d --config /dev/null --socket "$SCRATCH/other.sock" --data-dir "$SCRATCH/other" "$@"
}

# Sends stdin to the socket, and prints the replies.
converse() {
    nc -NU "$DIAL9_SOCKET"
}

# as_nobody PROGRAM [ARGUMENT]...: runs a copy, since the checkout may be closed to other users.
as_nobody() {
    install -m 755 "$BUILD/$1" "$SCRATCH/$1"
    setpriv --reuid nobody --regid nogroup --clear-groups "$SCRATCH/$1" "${@:2}"
}

# refuses STATUS PATTERN COMMAND...: it exits so, prints no result, and says why on stderr.
refuses() {
    local status=0
    "${@:3}" >refusal.out 2>refusal.txt || status=$?
    grep -Eiq -- "$2" refusal.txt || fail "Expected /$2/ from '${*:3}', but got: $(<refusal.txt)"
    assert_equal "$status" "$1"
    assert_equal "$(<refusal.out)" ''
}
