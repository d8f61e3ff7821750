#!/usr/bin/env bats
# Planted stalls come out on top, with the culprit that the workload itself names.
# shellcheck disable=SC2016

load lib/helpers
load lib/postgres

setup() {
    open_test
    start_daemon
    retry_if_hooks_are_skipped
}

teardown() {
    stop_postgres
    close_test
}

VOCABULARY='
    def cause: first(.chain[] | select(.is_cause));
    def length_of($event): logged($event) | .duration_ns // .time_ns - .start_ns;
    def finding($kind): first(report.findings[] | select(.kind == $kind and .severity != "info"))
        // (report.findings | fail("a warning of \($kind)"));
    def is_the_logged_stall:
        (.tid | equals(logged("stall").tid)),
        (.duration_ns | between(length_of("stall") / 2; length_of("stall")));
    def is_the_culprit($state): [.tid, .state] | equals([logged("culprit").tid, $state]);'

# check_why PROGRAM [OPTION]...: checks the top stall, and that every chain adds up.
check_why() {
    dial9ctl why test "${@:2}"
    check_output "$VOCABULARY"'
        (.stalls[] | select(.digested | not) | sum(.chain[].duration_ns) as $sum | .duration_ns | equals($sum)),
        (.stalls[0] | '"$1)" dial9ctl why test --json "${@:2}"
}

record_tokio() {
    start_workload tokio-tasks "$1"
    attach
    touch go
    wait_until has_logged 'done'
    finish_session
}

# The machine's other load may keep a thread from its CPU, and then it is right to say so.
check_nothing_stalled() {
    dial9ctl why test --top 100
    check_output '
        (report.threads | length | at_least(2)),
        ([.stalls[] | select(.duration_ns - (.totals_ns.runnable // 0) > 50e6)] | equals([])),
        ([report.findings[] | select(.severity != "info" and .kind != "noisy_neighbour")
          | select(.message | endswith("mostly waiting for a CPU") | not)
          | select(.kind != "run_queue_delay" or (.culprit.tid | IN(report.threads[].tid)))]
         | equals([]))' dial9ctl why test --top 100 --json
}

@test "a lock holder that sleeps, however the stall is chosen" {
    record_scenario stalls sleep
    local verdict='
        is_the_logged_stall, (.stack | runs_through(["cache_get", "serve"])),
        (.waker_stack | runs_through(["cache_unlock"])), (.ends_at | equals("timer")),
        (.chain[0] | is_the_culprit("sleeping"), (.stack | runs_through(["back_off"])))'
    check_why "$verdict"', (finding("lock_contention") | .tid, .culprit.tid
                            | expect("a logged thread"; IN($log[].tid)))'
    local middle_ns tid
    middle_ns=$(jq 'select(.event == "stall") | (.start_ns + .time_ns) / 2 | floor' workload.out)
    tid=$(jq 'select(.event == "stall").tid' workload.out)
    check_why "$verdict" --tid "$tid"
    check_why "$verdict" --thread worker --top 1
    check_why "$verdict" --at "$middle_ns"
    check_why "$verdict" --at "$(jq -r '.stalls[0].time[:19] + "Z"' output.json)"
    check_why "$verdict" --at "$(jq 'select(.event == "stall").time_ns' workload.out)" --tid "$tid"
    check 'input.notes[0] | contains("within 1")' output.json
    check_why "$verdict" --since "$middle_ns" --until $((middle_ns + 1000))

    run dial9ctl why test --top 1
    assert_line --regexp '^ +worker waited [0-9.]+ ms for a lock in cache_get$'
    assert_line --regexp '^ +flusher\[[0-9]+\] woke it from cache_unlock$'
    assert_line --regexp '% +flusher\[[0-9]+\] slept in .* under sleep_for, until a timer$'
    assert_line '   The chain ends at a timer.'

    check_output '.stalls | equals([])' dial9ctl why test --json --thread pool --min 100ms
    check_why '(.idle | equals("yes")), (.stack | runs_through(["wait_for_work"]))' \
        --thread pool --min 100ms --idle
    check_output '.notes[0] | contains("No thread in the window")' dial9ctl why test --json --thread typo
    refuses 2 'from 1 to' dial9ctl why test --top 0
    refuses 2 'time' dial9ctl why test --at teatime
    refuses 1 'covers' dial9ctl why test --at 2001-01-01T00:00:00Z
    refuses 2 'outside the window' dial9ctl why test --until "$middle_ns" --at $((middle_ns + 1))
}

@test "a stall that began before a session's --last keeps its whole chain" {
    stop_daemon
    configure 'segment-time = 100ms'
    start_daemon
    record_scenario stalls spin
    local last_us
    last_us=$(dial9ctl report test --json |
        jq --slurpfile log workload.out '(.end_ns - ($log[] | select(.event == "culprit").time_ns)) / 1000 | ceil')
    dial9ctl why test --json --thread worker >whole.json
    check_why "(.totals_ns | equals($(jq -c '.stalls[0].totals_ns' whole.json)))" --thread worker --last "${last_us}us"
}

@test "a lock holder that spins" {
    record_scenario stalls spin
    check_why '
        is_the_logged_stall, (.ends_at | equals("running")),
        (cause | is_the_culprit("running"), (.sample_count | at_least(10)),
                 (.samples[0].stack | runs_through(["compact"]))),
        (finding("lock_contention").culprit.tid | equals(logged("culprit").tid))'
}

@test "a chain of three threads" {
    record_scenario stalls chain
    check_why '
        is_the_logged_stall, (.ends_at | equals("timer")),
        (.chain[0] | ([.thread, .wait] | equals(["flusher", "lock"])),
                     (.stack | runs_through(["update_index"]))),
        (.chain[1] | is_the_culprit("sleeping"), .is_cause, (.depth | equals(1)),
                     (.duration_ns | between(length_of("culprit") / 2; length_of("culprit")))),
        (finding("lock_contention").function | equals("cache_get"))'
}

@test "a chain leads through a thread that times out and tries again" {
    record_scenario stalls retry
    check_why '
        (.chain[0] | [.thread, .wait, .count] | equals(["flusher", "lock", 1])),
        (cause | is_the_culprit("sleeping"), (.duration_ns | at_least(length_of("culprit") / 2)))' \
        --thread worker
}

@test "a lock that is never released is one stall, and is not blamed on a signal or an exit" {
    record_scenario stalls deadlock
    check_why '
        ([.thread, .ends_at, cause.thread] | equals(["worker", "gap", "worker"])),
        (.duration_ns | at_least(250e6)), (.ending | contains("cut the wait short")),
        (finding("lock_contention").culprit | equals(null))'
}

@test "a pipe across processes" {
    record_scenario stalls pipe
    check_why '
        is_the_logged_stall, (.stack | runs_through(["ask_backend"])), (.idle | equals("maybe")),
        (cause | is_the_culprit("sleeping"), .pid != workload_pid,
                 (.stack | runs_through(["back_off", "answer"])))' --pid "$WORKLOAD"
    check_why is_the_logged_stall
}

@test "TCP over loopback leads to the sender" {
    record_scenario stalls tcp
    check_why '
        is_the_logged_stall, ([.waker_context, .ends_at] | equals(["softirq", "timer"])),
        (cause | is_the_culprit("sleeping"), (.stack | runs_through(["back_off", "answer"]))),
        each(1; recorded("wakeup"; logged("stall").tid) | select(.sender_tid);
             [.waker_tid, .sender_tid] | equals([null, logged("culprit").tid]))' --pid "$WORKLOAD"
}

@test "a hog on the same CPU" {
    record_scenario stalls hog
    check_why '
        (.tid | equals(logged("stall").tid)), (.duration_ns | at_least(length_of("culprit") / 2)),
        (.ends_at | equals("running")),
        (cause | [.state, .cpu_held_by.tid, .cpu_held_by.thread]
               | equals(["runnable", logged("culprit").tid, "backup"])),
        (finding("run_queue_delay").tid | equals(logged("stall").tid))'
}

@test "a cgroup's quota" {
    start_workload stalls compute
    limit_cpu "$WORKLOAD" 300000
    attach
    run_workload
    finish_session
    assert [ "$(awk '$1 == "nr_throttled" { print $2 }' "$CGROUP/cpu.stat")" -ge 1 ]
    check_why '
        (.tid | equals(logged("stall").tid)), (.stack | runs_through(["spin_for"])),
        (cause | [.state, .cpu_held_by] | equals(["throttled", null])),
        (finding("cpu_throttled").pid | equals(workload_pid))'
}

@test "fsync under a lock" {
    start_workload env --chdir "$BUILD" stalls fsync # /tmp may be in memory
    attach
    run_workload
    finish_session
    check_why '
        is_the_logged_stall, (.ends_at | expect("the disk"; IN("interrupt", "unrecorded"))),
        (cause | is_the_culprit("blocked"), (.wait | equals("disk")),
                 (.stack | runs_through(["fsync", "write_log"]))),
        (first(report.findings[] | select(.kind == "disk_wait")) // {} | .function | equals("write_log")),
        (finding("lock_contention").culprit.tid | equals(logged("culprit").tid))'
}

@test "PostgreSQL: idle it shows nothing, and a row lock is one stall across its deadlock check" {
    start_postgres -c deadlock_timeout=400ms
    attach
    start idler "$POSTGRES_BIN/psql" -h "$SCRATCH/postgres" -U nobody postgres -c '\! sleep 60'
    wait_until some_session_has "state = 'idle' AND state_change < now() - interval '500 ms'"
    read_trace test
    check_nothing_stalled

    hold_row_lock 0.6
    finish_session
    check_why "
        ([.pid, .wait, .waker.pid] | equals([$(<waiter.pid), \"lock\", $(<holder.pid)])),
        (.duration_ns | at_least(600e6)),
        (.stack | runs_through([\"epoll_wait\", \"ProcSleep\", \"XactLockTableWait\"])),
        (.chain[0].pid | equals($(<holder.pid))),
        (any(.chain[]; calls(\"pg_sleep\") and .duration_ns > 500e6)),
        (finding(\"lock_contention\").pid | equals($(<waiter.pid)))"
}

@test "CPython's threads take turns at the GIL" {
    start_workload /usr/bin/python3 -c 'import signal, threading, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("{\"event\":\"ready\"}", flush=True)
signal.sigwait([signal.SIGUSR1])
threading.Timer(0.1, lambda: sum(range(30_000_000))).start()
while threading.active_count() > 1: pass
print("{\"event\":\"done\"}", flush=True)
signal.pause()'
    attach
    run_workload
    finish_session
    check_why '
        (.summary | test("for a lock in pthread_cond_timedwait$")), (.notes[0] | contains("GIL"))' \
        --tid "$WORKLOAD"
    # A busy machine may break the wait in two, and only the last part is ended by the holder.
    check_output 'any(.stalls[]; .wait == "lock" and .waker.pid == .pid)' \
        dial9ctl why test --json --tid "$WORKLOAD" --top 20
}

@test "std::thread::sleep in a Tokio task, on either scheduler" {
    local scenario
    for scenario in blocking blocking-alone; do
        rm -f go
        record_tokio "$scenario"
        check_why '
            is_the_logged_stall, ([.wait, .ends_at] | equals(["in_async_task", "timer"])),
            (.stack | runs_through(["std::thread::sleep"])),
            (.notes[0] | expect("the async function"; contains("load_settings"))),
            (finding("blocking_in_async").function | equals("tokio_tasks::load_settings"))' \
            --pid "$WORKLOAD"
        stop_daemon
        rm -r data
        start_daemon
    done
}

@test "a healthy Tokio program has no stall, and why says what it cannot see" {
    record_tokio healthy
    check_nothing_stalled
    check_output '.notes | any(contains("Tokio task that awaits"))' dial9ctl why test --json
}

@test "idle Redis and Go servers have no stall, and why says what it cannot see" {
    start_redis
    local redis=$WORKLOAD
    start_workload go-server
    attach "$redis"
    WORKLOAD=$redis let_switch 8
    finish_session
    check_nothing_stalled
    check_output '.notes | any(contains("goroutine"))' dial9ctl why test --json
}

@test "a waker that is not recorded ends the chain" {
    touch lock
    start holder flock lock sh -c 'touch held && exec sleep 60'
    local holder=$STARTED_PID
    wait_until test -e held
    start_workload sh -c 'echo "{\"event\":\"ready\"}"; until [ -e go ]; do sleep 0.01; done; exec flock lock true'
    attach
    touch go
    wait_until grep -q -- "-> FLOCK .* $WORKLOAD " /proc/locks
    check_why '[.whole, .ends_at] | equals([false, "gap"])' --pid "$WORKLOAD" --last 1us
    stop "$holder" KILL || true
    finish "$WORKLOAD"
    check_why '[.wait, .ends_at, .waker.recorded] | equals(["lock", "unrecorded", false])' --pid "$WORKLOAD"
}

@test "where only a digest remains, its stall is listed without a chain" {
    record_scenario stalls sleep
    wait_until test -e data/sessions/test/0000000001.digest
    rm data/sessions/test/*.d9
    check_why '
        is_the_logged_stall, (.waker.tid | equals(logged("culprit").tid)),
        ([.digested, .chain, .ends_at] | equals([true, [], "gap"])), (.ending | contains("digest"))'
}
