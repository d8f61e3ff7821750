#!/usr/bin/env bats
# Threads and time, where the kernel makes them awkward: migrations, quotas, reused ids, namespaces.

load lib/helpers

setup() {
    open_test
    retry_if_hooks_are_skipped
}

require_two_cpus() {
    (($(nproc) >= 2)) || skip "needs two CPUs"
}

# The session "test" records a process that stays, and another that exits; a third takes its PID.
reuse_recorded_pid() {
    start_workload sleepers
    local keeper=$WORKLOAD
    start_workload family exit
    attach "$keeper"
    release_workload
    finish "$WORKLOAD"
    start_with_pid "$WORKLOAD" "$1" handoff
}

@test "a thread that sleeps across rotations keeps its stack, and is clipped to any window" {
    has_rotated() {
        (($(dial9ctl verify test --json | jq .segments) >= 4))
    }
    configure 'segment-time = 300ms'
    start_daemon
    start_workload sleepers
    wait_until threads_are "$WORKLOAD" S
    attach --no-children
    wait_until has_rotated
    finish_session
    check 'each(5; report.threads[]; . as $thread
                | .sleeping_ns | equals(report.end_ns - first(recorded("found"; $thread.tid)).time_ns))'
    check_output 'each(5; .threads[]; [.sleeping_ns, time_in_states] | equals([7e8, 7e8]))' \
        dial9ctl report test --json --last 700ms

    segments=(data/sessions/test/*.d9)
    check_output '.duration_ns as $window | each(5; .threads[]; .sleeping_ns | equals($window))' \
        dial9ctl report "${segments[2]}" --json
    run -0 dial9ctl export "${segments[2]}" --format folded --kind offcpu
    assert_line --regexp '^mutex;.*;wait_in_mutex;.*futex.*_\[k\] [1-9][0-9]*$'
}

@test "a thread that migrates while asleep has the right waits and run-queue time" {
    require_two_cpus
    start_daemon
    record_scenario diary migrate
    check '
        each(10; logged("receive") | waits_in | select(.out.cpu != .in.cpu); . as $wait
             | first(logged("arrived") | select(.time_ns > $wait.in.time_ns)) as $arrived
             | last(logged("send") | select(.start_ns < $wait.wakeup.time_ns)) as $send
             | (.in.cpu | equals($arrived.cpu)),
               (.wakeup.time_ns | between([$send.start_ns, $wait.out.time_ns] | max; $wait.logged.time_ns)))'
    check '
        logged("schedstat") as $kernel
        | (last(recorded("switch_out"; $kernel.tid)).time_ns - ([logged("spin")] | last.time_ns)) as $unsure
        | reported($kernel.tid) | .unknown_ns as $unknown
        | ($unknown | between(0; 1e8)),
          (.sleeping_ns | between(sum(logged("receive") | waits_in | asleep_ns);
                                  sum(logged("receive") | .time_ns - .start_ns))),
          (.runnable_ns | between($kernel.runnable_ns * 0.95 - $unknown - 1e6;
                                  $kernel.runnable_ns * 1.05 + $unsure + 1e6))'
}

@test "a thread that is woken before it has left the CPU gets no wait for it" {
    require_two_cpus
    start_daemon
    record_scenario diary woken-early --freq 0
    check '
        logged("doze") as $doze
        | [$events[] | select(.tid == $doze.tid and .type != "counter")] as $own
        | ($doze.waits - $doze.switches | at_least(200)),
          (count($doze | sleeps_in) | between($doze.switches * 0.99; $doze.switches + 1)),
          (reported($doze.tid)
           | (time_in_states | equals($own[-1].time_ns - first(recorded("wakeup"; $doze.tid)).time_ns)),
             (.sleeping_ns | between(0; sum(range($own | length - 1) as $i
                                            | select($own[$i].state == "sleeping")
                                            | $own[$i + 1].time_ns - $own[$i].time_ns))))'
}

@test "under a CPU quota of 10% the rest of the time is runnable, never sleeping" {
    start_daemon
    start_workload diary spin
    limit_cpu "$WORKLOAD"
    attach
    run_workload
    finish_session
    assert [ "$(awk '$1 == "nr_throttled" { print $2 }' "$CGROUP/cpu.stat")" -ge 10 ]
    check '
        logged("spin") as $spin | ($spin.time_ns - $spin.start_ns) as $length
        | each(10; recorded("switch_out"; $spin.tid) | during($spin) | select(calls("spin_for"));
               .state | equals("runnable")),
          (reported($spin.tid)
           | (.running_ns | between($length * 0.05; $length * 0.15)),
             (.runnable_ns + .unknown_ns | at_least($length * 0.85)),
             (.runnable_ns | at_least($length * 0.6)),
             (.sleeping_ns + .blocked_ns | between(0; report.duration_ns - $length)))'
}

@test "a process that gets a recorded one's PID is not recorded" {
    start_daemon
    reuse_recorded_pid diary
    run_workload
    refuses 1 "no session records process $WORKLOAD" dial9ctl detach "$WORKLOAD"
    finish_session
    check '(reported(workload_pid).process | equals("family")),
           (count($events[] | select(.pid == workload_pid and .time_ns > logged("ready").time_ns)) | equals(0))'
}

@test "two recorded processes with one PID are kept apart" {
    start_daemon
    name=reuse-$BASHPID
    ln -s "$BUILD/tests/workloads/family" "$name-a"
    ln -s "$BUILD/tests/workloads/diary" "$name-b"
    dial9ctl attach --name "$name-?" --session test --max-overhead 0
    start_workload "./$name-a" exit
    release_workload
    finish "$WORKLOAD"
    start_with_pid "$WORKLOAD" "./$name-b" handoff
    run_workload
    finish_session
    check '
        ([report.threads[] | select(.tid == workload_pid).name] | sort | equals([$name + ("-a", "-b")])),
        each(1; recorded("switch_out") | select(calls("live_briefly")); .thread | equals($name + "-a")),
        each(1; recorded("switch_out") | select(calls("run_handoff")); .thread | equals($name + "-b"))
    ' --arg name "$name"
}

@test "attaching to a reused PID is no repeat of the first attach" {
    start_daemon
    reuse_recorded_pid diary
    dial9ctl attach "$WORKLOAD" --session second
    run_workload
    finish_session second
    check '(reported(workload_pid).process | equals("diary")), (count(logged("receive") | sleeps_in) | at_least(15))'
}

@test "a client in a PID namespace may use names, but not PIDs" {
    start_daemon
    start_ticker
    attach
    for command in attach detach; do
        refuses 1 'PID namespace.*host' unshare --pid --fork dial9ctl "$command" "$WORKLOAD"
    done
    check_output '[.threads[].pid] | equals([workload_pid])' unshare --pid --fork dial9ctl report test --json
}

@test "a client in a time namespace reads the same window" {
    shifted() {
        unshare --time --fork --monotonic 86400 --boottime 86400 "$@"
    }
    start_daemon
    start_workload diary handoff
    shifted dial9ctl attach "$WORKLOAD" --session test
    run_workload
    shifted dial9ctl snapshot test --last 1m -o trace.d9
    read_trace trace.d9
    check 'count(logged("receive") | sleeps_in) | at_least(15)'

    dial9ctl detach test
    dial9ctl report test --json --last 200ms >outside.json
    shifted dial9ctl report test --json --last 200ms | diff - outside.json
}

@test "a daemon in a PID or time namespace refuses to start" {
    export -f other_daemon
    export SCRATCH
    refuses 1 'PID namespace.*host' unshare --pid --fork --mount-proc bash -c other_daemon
    refuses 1 'time namespace.*outside' unshare --time --fork --monotonic 86400 bash -c other_daemon
}

@test "5,000 threads are all known under a limit of 1,024 descriptors, which stay flat" {
    ulimit -n 1024
    start_daemon
    start_ticker
    dial9ctl attach "$WORKLOAD" --session few
    before=$(count_descriptors "$DAEMON" '*')

    start_workload crowd parked
    attach
    run_workload
    wait_until threads_are "$WORKLOAD" S
    assert session_is test '.threads == 5001'
    assert [ "$(count_descriptors "$DAEMON" '*')" -le $((before + 10)) ]

    dial9ctl report test --json >report.json
    find "/proc/$WORKLOAD/task" -mindepth 1 -maxdepth 1 -printf '%f\n' >tids.json
    check '([report.threads[].tid] | sort | equals([inputs] | sort)),
           each(5000; report.threads[] | select(.name == "parked"); .sleeping_ns | at_least(1))' tids.json
}
