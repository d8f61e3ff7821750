#!/usr/bin/env bats
# Triggers, their snapshots, and `snapshot --next`.

load lib/helpers

setup() {
    open_test
    start_daemon
    retry_if_hooks_are_skipped
}

restart_with() {
    stop_daemon
    configure "$@"
    start_daemon
}

# watch SCENARIO RULE [ATTACH OPTION]...
watch() {
    start_workload waits "$1"
    attach --trigger "$2" --look-forward 1ms "${@:3}"
}

has_snapshots() {
    dial9ctl list --snapshots --json | satisfies ".snapshots | length >= $1"
}

# check_snapshots PROGRAM
check_snapshots() {
    check_output ".snapshots | $1" dial9ctl list --snapshots --json
}

# Waits for the first snapshot, sets SNAPSHOT to its path, and loads it.
read_snapshot() {
    wait_until has_snapshots 1
    SNAPSHOT=$(dial9ctl list --snapshots --json | jq -r '.snapshots[0].path')
    dial9ctl verify "$SNAPSHOT"
    read_trace "$SNAPSHOT"
}

# Returns once so many more milliseconds are recorded, and the triggers have looked at them.
let_record() {
    dial9ctl snapshot test --next "$1ms" -o more.d9 2>/dev/null
}

# counts_are FIRED DEBOUNCED
counts_are() {
    check_output ".sessions[0].triggers | equals({fired: $1, debounced: $2})" dial9ctl status --json
}

@test "stall>100ms fires on a held mutex, and the snapshot shows the wait from both sides" {
    start_workload waits hold
    attach --trigger 'stall>100ms' --look-forward 1s
    run_workload
    read_snapshot

    check_snapshots 'first(logged("wait")) as $wait | (length | equals(1)), (.[0]
        | ([.session, .rule, .pid, .tid] | equals(["test", "stall>100ms", $wait.pid, $wait.tid])),
          (.time_ns | between($wait.start_ns; $wait.time_ns)),
          (.duration_ns | between(1e8; $wait.time_ns - $wait.start_ns)),
          (.time_ns + .duration_ns + 1e9 | between(report.start_ns; report.end_ns)),
          (.reason | expect("the thread and its function"; test("^waiter .* for a lock in in_mutex"))))'
    check 'each(1; logged("wait") | sleeps_in; .stack | runs_through(["in_mutex"])),
           each(1; logged("wait") | recorded("wakeup"; .tid); .waker_tid | equals(workload_pid))'
    assert_regex "$(stat -c '%a %G' "$SNAPSHOT")" '^(600 |640 dial9-ship$)'
    grep -q "fired stall>100ms: waiter .*$SNAPSHOT" daemon.err
    assert_equal "$(dial9ctl report "$SNAPSHOT" 2>&1 >/dev/null)" ''
}

@test "stall>100ms does not fire on an idle Redis" {
    start_redis
    attach --trigger 'stall>100ms'
    let_record 1500
    counts_are 0 0
    finish_session
    check 'each(4; report.threads[]; .sleeping_ns | at_least(1e9))'
}

@test "threads that wait for work, input, a child or a timer are idle" {
    watch idle 'stall>300ms'
    run_workload
    let_record 800
    counts_are 0 0
}

@test "each wait for a lock, for room or for a connection is a stall" {
    watch stalled 'stall>300ms'
    run_workload
    threads=$(jq 'select(.event == "started").threads' workload.out)
    wait_until session_is test ".triggers.debounced >= $threads - 1"
    let_record 500
    counts_are 1 $((threads - 1))
}

@test "CPython: a with statement that waits for a lock is a stall, and a queue is idle" {
    start_workload /usr/bin/python3 "$REPOSITORY/tests/workloads/waits.py"
    attach --trigger 'stall>300ms' --look-forward 1ms
    let_record 800
    counts_are 0 0
    run_workload
    read_snapshot
    check_snapshots '.[0].tid | equals(logged("locking").tid)'
}

@test "a wait that never ends fires once, and not again when it does end" {
    watch hang 'stall>100ms' --debounce 1ms
    release_workload
    read_snapshot
    check_snapshots '.[0].reason | expect("an open wait"; test("waited at least"))'
    let_record 700
    run_workload
    let_record 100
    counts_are 1 0
}

@test "the time of a pause does not count towards a wait" {
    watch hang 'stall>2s'
    release_workload
    let_record 1
    dial9ctl pause test
    let_record 2000
    paused_until=$(dial9ctl report test --json | jq .end_ns)
    dial9ctl resume test
    read_snapshot
    check_snapshots ".[0].time_ns | at_least($paused_until)"
}

@test "a snapshot keeps what retention takes during its look-forward" {
    restart_with 'segment-time = 1s' 'max-age = 1s'
    watch hold 'stall>100ms' --look-forward 1h
    run_workload
    first=$(find data/sessions/test -name '*.d9' | sort | head -n 1)
    wait_until test ! -e "$first"
    let_record 1500
    dial9ctl detach test
    read_snapshot
    check 'each(1; logged("wait") | sleeps_in; .stack | runs_through(["in_mutex"]))'
}

@test "a stopped process is stalled" {
    watch hold 'stall>100ms'
    freeze "$WORKLOAD"
    read_snapshot
    check_snapshots '.[0].reason | expect("a stop"; endswith("(stopped)"))'
}

@test "a rule is debounced by itself, and what it passes over is counted" {
    watch thrice 'stall>100ms' --trigger 'Stall > 200 ms'
    run_workload
    let_record 100
    counts_are 2 4
    wait_until has_snapshots 2
    check_snapshots 'map(.rule) | sort | equals(["stall>100ms", "stall>200ms"])'
}

@test "an operator's patterns turn a stall into idleness, and the reverse" {
    restart_with 'idle-function = in_mut*' 'stall-function = hold_mutex'
    watch hold 'stall>100ms'
    run_workload
    read_snapshot
    counts_are 1 0
    check_snapshots '.[0].tid | equals(workload_pid)'
}

@test "blocked> fires on an uninterruptible wait" {
    watch block 'blocked>200ms' --no-children
    run_workload
    read_snapshot
    check_snapshots 'logged("wait") as $wait | .[0].time_ns | between($wait.start_ns; $wait.time_ns)'
}

@test "runnable> fires when two threads share a CPU" {
    watch share 'runnable>500us'
    run_workload
    read_snapshot
    check_snapshots '.[0].reason | expect("a wait for a CPU"; test("for CPU [0-9]"))'
}

@test "a crash ends the session and still gets its snapshot, which a plain kill does not" {
    start_workload waits hold
    dial9ctl attach "$WORKLOAD" --session killed --trigger crash
    stop "$WORKLOAD" || true
    watch crash crash --look-forward 1h --in-memory 4M
    release_workload
    read_snapshot
    check_snapshots '(map(.session) | equals(["test"])),
                     (.[0].reason | expect("the signal"; endswith("died of SIGABRT")))'
    check 'each(1; recorded("crash"); .pid | equals(workload_pid))'
}

@test "oom fires on a victim of the OOM killer" {
    local root group limit=memory.limit_in_bytes swap=memory.swappiness
    if ! root=$(findmnt -nfo TARGET -t cgroup -O memory); then
        root=$(findmnt -nfo TARGET -t cgroup2) limit=memory.max swap=memory.swap.max
    fi
    group=$root/d9-${SCRATCH##*.}
    mkdir "$group"
    defer wait_until rmdir "$group"
    echo 32M >"$group/$limit"
    [[ ! -e $group/$swap ]] || echo 0 >"$group/$swap"
    watch memory oom --trigger crash
    echo "$WORKLOAD" >"$group/cgroup.procs"
    release_workload
    read_snapshot
    check_snapshots 'map([.rule, .pid]) | equals([["oom", workload_pid]])'
}

@test "a snapshot outlives a restart, and is read by its name" {
    watch hold 'stall>100ms' --look-forward 1h
    run_workload
    wait_until session_is test '.triggers.fired == 1'
    restart_with
    read_snapshot
    dial9ctl list --snapshots --json | jq .snapshots >before.json
    kill_daemon
    start_daemon
    check_snapshots "equals($(<before.json))"
    dial9ctl events "${SNAPSHOT##*/}" --json | cmp - events.json
}

@test "look-back counts from the start of the wait, across segments" {
    restart_with 'segment-time = 1s'
    watch hang 'stall>1500ms' --look-back 500ms
    let_record 2600
    release_workload
    read_snapshot
    check_snapshots '.[0].time_ns - report.start_ns | between(5e8; 2.5e9)'
}

@test "snapshot --next covers the time after the call, and with --last both sides" {
    start_ticker
    attach
    let_record 400
    before=$(dial9ctl report test --json | jq .end_ns)
    check_output "(.start_ns | at_least($before)), (.end_ns - .start_ns | equals(3e8))" \
        dial9ctl snapshot test --next 300ms -o next.d9 --json
    check_output '.end_ns - .start_ns | equals(5e8)' \
        dial9ctl snapshot test --next 300ms --last 200ms -o next.d9 --json
    read_trace next.d9
    check 'count(recorded("switch_out")) | at_least(5)'
}

@test "snapshot --next saves what there is on Ctrl-C, and when the session ends" {
    start_ticker
    attach
    for ending in interrupt detach; do
        start next dial9ctl snapshot test --next 1h -o "$ending.d9"
        wait_until grep -q waiting next.err
        let_switch
        if [[ $ending == interrupt ]]; then kill -INT "$STARTED_PID"; else dial9ctl detach test; fi
        finish "$STARTED_PID"
        read_trace "$ending.d9"
        check 'count(recorded("switch_out")) | at_least(10)'
    done
    refuses 1 'being recorded' dial9ctl snapshot test --next 1h -o late.d9
}

@test "bad rules and windows are refused" {
    refuses 2 'needs a duration' dial9ctl attach $$ --trigger stall
    refuses 2 'takes no duration' dial9ctl attach $$ --trigger 'crash>1s'
    refuses 2 'not a trigger rule' dial9ctl attach $$ --trigger 'slow>1s'
    refuses 2 'more than 0' dial9ctl snapshot test --next 0s -o x.d9
    refuses 2 'not with --since' dial9ctl snapshot test --next 1s --since -1s -o x.d9
}
