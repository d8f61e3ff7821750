#!/usr/bin/env bats
# What a daemon meets when it runs for months: churn, a full disk, crashes and bad clients.

load lib/helpers

setup() {
    open_test
}

has_finished_rounds() {
    (($(grep -c '"event":"round"' workload.out) == $1))
}

# What the daemon and its worker hold, as JSON. All but the heap in use is the kernel's word.
holdings() {
    local pid who=daemon
    for pid in "$DAEMON" $(pgrep -P "$DAEMON"); do
        awk -v who="$who" '/^RssAnon/ { print who "_bytes", $2 * 1024 }' "/proc/$pid/status"
        who=worker
        grep -sh '^memlock' "/proc/$pid"/fdinfo/* | awk '{ print "bpf_bytes", $2 }'
        echo mappings "$(wc -l <"/proc/$pid/maps")"
        echo descriptors "$(count_descriptors "$pid" '*')"
    done | jq -Rnc --argjson status "$(dial9ctl status --json)" '
        reduce (inputs | split(" ")) as [$key, $value] ($status.daemon.cost | {heap_bytes};
                                                        .[$key] += ($value | tonumber))'
}

holds_no_program() {
    (($(count_descriptors "$DAEMON" "$SCRATCH/programs/*") == 0))
}

fill_disk() {
    run ! dd if=/dev/zero of=data/ballast bs=4K
    assert_output --partial 'No space left'
}

# The size of the traces, their digests included.
trace_bytes() {
    find data -type f ! -path 'data/state/*' -printf '%s\n' | awk '{ sum += $1 } END { print sum + 0 }'
}

wall_ns() {
    date --date "${1:-now}" +%s%N
}

@test "after 100,000 threads and 2,000 programs the daemon has levelled off, and let their files go" {
    configure 'segment-time = 2s'
    mount_tmpfs programs 256M
    start_daemon
    start_workload crowd churn
    attach
    for round in 1 2 3 4; do
        release_workload
        wait_until has_finished_rounds "$round"
        wait_until session_is test '.threads == 1'
        wait_until holds_no_program
        holdings | tee -a holdings.json
    done
    wait_until umount --quiet programs
    assert session_is test '.state == "recording" and .stacks.whole > 50000'

    [[ -z ${SANITIZED:-} ]] || return 0 # which holds on to freed memory

    # A megabyte in a round is 40 bytes a thread, or 2,000 a program. A leak would show in every
    # round, whereas a backlog shows in one. The daemon's resident size keeps the largest one's mark.
    check '
        ([logged("round")] | last | [.threads, .programs] | equals([100000, 2000])),
        ([inputs] | .[1] as $half | (
            (map(.heap_bytes), map(.worker_bytes)
             | (.[3] | at_least(1e6)), ([.[3] - .[2], .[2] - (.[:2] | max)] | min | between(-1e9; 1e6))),
            (.[3] | (.daemon_bytes | between(1; $half.daemon_bytes + 16e6)),
                    (.bpf_bytes | between(1; $half.bpf_bytes + 2e6)),
                    (.mappings | between(1; $half.mappings + 20)),
                    (.descriptors | between(1; $half.descriptors + 5)))))' holdings.json
    dial9ctl verify test
}

@test "what is recorded while the disk is full is written when it frees, with nothing lost" {
    mount_tmpfs data 2M
    start_daemon
    start_ticker
    attach
    let_switch
    dial9ctl events test --json >before.json

    fill_disk
    wait_until session_is test '.error | strings | test("No space")'
    let_switch 100
    dial9ctl verify test
    rm data/ballast
    wait_until session_is test '.error == null'
    let_switch 400 # preemptions count too
    finish_session

    dial9ctl verify data/sessions/test
    assert cmp -n "$(wc -c <before.json)" before.json events.json
    check '
        ([report.gaps[] | select(.reason == "write_failed")] | equals([])),
        (count(recorded("switch_out")) | at_least(500)),
        each(50; recorded("switch_out") | select(.state == "sleeping"); .stack | runs_through(["run_tick;main"]))'
    dial9ctl events data/sessions/test --json | cmp - events.json
    assert status_is '.daemon.losses.write_failed == 0'
}

@test "a session that is detached on a full disk stays detached" {
    mount_tmpfs data 2M
    start_daemon
    start_ticker
    attach
    let_switch
    fill_disk
    dial9ctl detach test
    kill_daemon
    rm data/ballast
    start_daemon
    assert session_is test '.state == "ended"'
}

@test "twenty kill -9s each lose at most the last second, damage nothing and keep to the budget" {
    local budget=$((96 * 1024))
    configure "max-disk = $budget"
    start_daemon
    start_ticker
    attach --freq 999
    first=$(echo data/sessions/test/*.d9)
    RANDOM=9
    for _ in {1..20}; do
        recording_ns=$(wall_ns)
        moment_ms=$((RANDOM % 2000))
        sleep "${moment_ms}e-3"
        killed_ns=$(wall_ns)
        kill_daemon

        assert [ "$(trace_bytes)" -le "$budget" ]
        dial9ctl verify data/sessions/test
        kept_ns=$(wall_ns "$(dial9ctl events data/sessions/test --type switch_out --json --last 3s |
            jq -rs 'last.time // "@0"')")
        lost_ms=$(((killed_ns - (kept_ns > recording_ns ? kept_ns : recording_ns)) / 1000000))
        echo "killed after $moment_ms ms: lost $lost_ms ms"
        assert [ "$lost_ms" -le 1000 ]

        start_daemon
        assert session_is test '.state == "recording"'
    done

    finish_session
    check_output '[.ok, .damaged] | equals([true, 0])' dial9ctl verify test --json
    assert [ "$(trace_bytes)" -le "$budget" ]
    assert [ ! -e "$first" ]
}

@test "a client that floods, and one that never reads, leave recording and other clients alone" {
    start_daemon
    start_workload diary handoff
    attach
    start flood sh -c 'yes "$0" | nc -U "$DIAL9_SOCKET"' '{"command":"status"}'
    start deaf sh -c 'yes "$0" | nc -U "$DIAL9_SOCKET" | sleep infinity' '{"command":"read","session":"test"}'
    wait_until test -s flood.out
    run_workload
    finish_session
    check '(report.lost_events | equals(0)), (count(logged("receive") | sleeps_in) | at_least(15))'
}

@test "a daemon that starts on a full disk keeps its sessions, and records once there is room" {
    mount_tmpfs data 2M
    cp "$BUILD/tests/workloads/diary" "d9-${SCRATCH##*.}"
    start_daemon
    start_workload "./d9-${SCRATCH##*.}" tick
    release_workload
    attach
    stop_daemon
    fill_disk
    configure '[session ruled]' "name = d9-${SCRATCH##*.}"
    start_daemon
    status_is '[.sessions[] | .state == "recording" and .error != null] == [true, true]'

    rm data/ballast
    wait_until status_is '[.sessions[].error] == [null, null]'
    let_switch
    for session in test ruled; do
        dial9ctl verify "$session"
        check_output '(.gaps | all(.reason != "write_failed")), (.threads[0].switches | at_least(10))' \
            dial9ctl report "$session" --json
    done
}
