#!/usr/bin/env bats
# States, durations, wakers and stacks against the workload's own log. A busy machine can preempt a
# thread just before it would have slept, so a few of a scenario's 20 waits may not happen.
# `make test-vm` runs those that are not host-only with EVERY_HOOK_RUNS set. Then nothing may be missing.

load lib/helpers

setup() {
    open_test
    start_daemon
    retry_if_hooks_are_skipped
}

nothing_is_missing() {
    check_output '.daemon.losses | .unreported, .ring_full | equals(0)' dial9ctl status --json &&
        check '(report.gaps | equals([])), each(1; report.threads[]; .unknown_ns | equals(0))'
}

teardown() {
    local status=0
    [[ -z ${EVERY_HOOK_RUNS:-} || -z ${BATS_TEST_COMPLETED:-} ]] || nothing_is_missing || status=$?
    close_test && return "$status"
}

@test "each sleep lies within the logged one, and lasts until its timer" {
    record_scenario diary alternate
    check '
        each(15; logged("sleep") | waits_in; .logged as $sleep
             | .wakeup.time_ns, .in.time_ns | between($sleep.start_ns + $sleep.asked_ns; $sleep.time_ns))'
    check '
        first(logged("sleep")).tid as $tid
        | reported($tid)
        | (.name | equals("alternator")),
          (sum(logged("sleep").asked_ns) as $asked | sum(logged("sleep") | waits_in | asleep_ns) as $seen
           | .sleeping_ns
           | if every_hook_runs then at_least($asked * 0.8), equals($seen)
             else at_least($asked * 0.7), between($seen; sum(logged("sleep") | .time_ns - .start_ns)) end)'
}

# bats test_tags=host-only
@test "nanosleep shows the kernel, libc and its callers in one stack" {
    record_scenario diary alternate
    check '
        each(15; logged("sleep") | sleeps_in; .stack | runs_through([
            "do_nanosleep_\\[k\\]", "do_syscall_64_\\[k\\]", "\\w*clock_nanosleep[^;]*",
            "sleep_for;nap;alternate;run_thread"]))'
}

# bats test_tags=host-only
@test "samples fall in the logged spins, at the rate asked for" {
    record_scenario diary alternate --freq 499
    check '
        [recorded("sample") | select(calls("spin_for"))] as $samples
        | (reported($samples[0].tid).running_ns * 499 / 1e9) as $due
        | ($samples | length | between($due * 0.6; $due * 1.4)),
          each(20; $samples[];
               (.stack | runs_through(["spin_for;work;alternate;run_thread"])),
               expect("a sample within a spin"; . as $sample
                      | any(logged("spin"); . as $spin | [$sample | during($spin)] != []))),
          (count(logged("spin") | sleeps_in) | equals(0))'
}

# bats test_tags=share:6_1
@test "each thread's states add up to its time in the window" {
    record_scenario diary handoff
    check '
        (reported(workload_pid) | time_in_states
         | between(report.end_ns - first(recorded("found")).time_ns; report.end_ns - report.start_ns)),
        each(2; recorded("switch_out") | select(.state == "exited");
             (.time_ns - first(recorded("wakeup"; .tid)).time_ns) as $life
             | reported(.tid) | (time_in_states | equals($life)), (.unknown_ns | between(0; $life / 5)))'
}

@test "a hand-off names the sender as the waker, with the stack that sent" {
    record_scenario diary handoff
    check '
        first(logged("send")).tid as $sender
        | each(15; logged("receive") | waits_in;
               (.out.stack | runs_through(["\\w*pipe_read_\\[k\\]", "receive_letter;receiver"])),
               (.wakeup | [.waker_context, .waker_tid] | equals(["task", $sender]))),
          each(15; logged("receive") | waits_in | select(asleep_ns > 5e6).wakeup;
               .waker_stack | runs_through(["\\w*pipe_write_\\[k\\]", "send_letter;sender"]))'
}

# bats test_tags=host-only
@test "the waker's stack is not taken after a wait shorter than the limit" {
    record_scenario diary handoff --waker-stacks-after 1m
    check 'each(15; logged("receive") | waits_in | .wakeup; .waker_stack | equals(null))'
}

# bats test_tags=host-only
@test "of a waker that is not recorded, only the id and the kernel stack are kept" {
    record_scenario diary handoff-from-child --no-children
    check '
        first(logged("send")).tid as $sender
        | (count($events[] | select(.tid == $sender)) | equals(0)),
          each(15; logged("receive") | waits_in | .wakeup | select(.waker_tid == $sender and .waker_stack);
               .waker_stack - ["[cut]"]
               | expect("kernel frames of a write"; all(is_kernel) and any(test("pipe_write"))))'
}

# With threaded or deferred timers the context would be softirq; Debian's kernels have neither.
# bats test_tags=share:6_12
@test "a timer that fires under a spinner is an interrupt, not the spinner" {
    record_scenario diary timer-under-spinner
    check '
        each(15; logged("sleep") | waits_in | .wakeup;
             [.waker_context, .waker_tid] | equals(["irq", null]))'
}

# bats test_tags=share:6_12
@test "run-queue time agrees with schedstat" {
    record_scenario diary compete
    # The thread may wait for the CPU again between its last spin and its exit.
    check '
        each(2; logged("schedstat"); . as $kernel
             | (last(recorded("switch_out"; $kernel.tid)).time_ns
                - (logged("spin") | select(.tid == $kernel.tid).time_ns)) as $unsure
             | (.runnable_ns | at_least(1e8)),
               (reported(.tid) | .unknown_ns as $unknown
                | ($unknown | between(0; $kernel.runnable_ns / 4)),
                  (.runnable_ns | between($kernel.runnable_ns * 0.98 - $unknown;
                                          $kernel.runnable_ns * 1.02 + $unsure))))'
}

# bats test_tags=host-only
@test "a preemption is runnable, and has its stack" {
    record_scenario diary compete
    check '
        each(5; logged("spin") | . as $spin | recorded("switch_out"; .tid) | during($spin);
             .state | equals("runnable")),
        each(5; recorded("switch_out") | select(calls("spin_for"));
             .stack | runs_through(["spin_for;work;compete"]))'
}

# bats test_tags=share:6_1
@test "the two sides of a switch name each other" {
    start_workload pingpong --wait --rounds 200
    attach
    run_workload
    finish_session
    check '
        first($events[] | select(.thread == "pong")).tid as $pong
        | each(20; recorded("switch_out") | select(.next_tid == $pong); . as $out
               | [recorded("switch_in"; $pong) | select(.time_ns == $out.time_ns) | .prev_tid, .cpu]
               | equals([$out.tid, $out.cpu]))'
}

# bats test_tags=share:6_12
@test "an uninterruptible wait is blocked, not sleeping" {
    record_scenario diary block
    check '
        logged("block") as $block
        | each(1; recorded("switch_out"; $block.tid) | during($block) | select(.state != "runnable");
               .state | equals("blocked")),
          (reported($block.tid).blocked_ns | at_least(25e6))'
}

# bats test_tags=host-only
@test "threads asleep before the attach are listed with their stacks" {
    start_workload sleepers
    wait_until has_logged child
    wait_until threads_are "$WORKLOAD" S
    wait_until threads_are "$(pgrep -P "$WORKLOAD")" S
    attach
    wait_until status_is '.daemon.uptime_ns > 5e8'
    finish_session
    check '
        ([report.threads[].name] | sort
         | equals(["child", "epoll", "mutex", "nanosleep", "read", "sleepers"])),
        each(5; recorded("found") | select(.thread != "sleepers"); . as $found
             | (.state | equals("sleeping")),
               (.stack | runs_through(["[^;]*_\\[k\\]", "wait_in_\($found.thread)"])),
               (reported(.tid) | (.switches | equals(0)),
                                 (.sleeping_ns | at_least(report.end_ns - $found.time_ns))))'

    run -0 dial9ctl export test --format folded --kind offcpu
    assert_line --regexp '^mutex;.*;wait_in_mutex;.*futex.*_\[k\] [1-9][0-9]*$'
}
