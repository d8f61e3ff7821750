#!/usr/bin/env bats
# Who held the CPU during a wait for it, and steal time, against the kernel's own accounts.

load lib/helpers
load lib/counters

# spin NAME [PREFIX]...: a busy loop of that name on CPU 0. Sets STARTED_PID.
spin() {
    install -m 755 /bin/dash "$1"
    start "$1" taskset -c 0 "${@:2}" "./$1" -c 'while :; do :; done'
    wait_until grep -qx "$1" "/proc/$STARTED_PID/comm"
}

# scheduled_ns PID FIELD: 1 is its time on a CPU, and 2 its time waiting for one.
scheduled_ns() {
    cut -d ' ' -f "$2" "/proc/$1/schedstat"
}

has_run_for() {
    (($(scheduled_ns "$1" 1) >= $2))
}

has_holder() {
    dial9ctl events test --type cpu_held | grep -q "$1"
}

@test "waits for a CPU are split among unrecorded holders as the kernel's accounts are" {
    local heavy light unified
    unified=$(findmnt -n -f -t cgroup2 -o TARGET)
    mkdir "$unified/${SCRATCH##*/}"
    defer rmdir "$unified/${SCRATCH##*/}"
    spin heavy nice -n -8
    heavy=$STARTED_PID
    echo "$heavy" >"$unified/${SCRATCH##*/}/cgroup.procs"
    spin light nice -n -3
    light=$STARTED_PID
    spin waiter
    WORKLOAD=$STARTED_PID
    freeze "$heavy" && freeze "$light"
    local heavy_ns light_ns
    heavy_ns=$(scheduled_ns "$heavy" 1) light_ns=$(scheduled_ns "$light" 1)
    attach
    kill -CONT "$heavy" "$light"
    wait_until has_run_for "$heavy" $((heavy_ns + 1000000000))
    freeze "$heavy" && freeze "$light" && freeze "$WORKLOAD"
    finish_session
    check '
        def held($pid): [recorded("cpu_held") | select(.holder_pid == $pid)];
        (held($heavy) | (map(.duration_ns) | add | near($heavy_ns; $heavy_ns * 0.2)),
                        (map([.holder_thread, .holder_cgroup, .cpu]) | unique | equals([["heavy", $cgroup, 0]]))),
        (held($light) | map(.duration_ns) | add | near($light_ns; $light_ns * 0.2)),
        (held($waiter) | equals([])),
        ([recorded("cpu_held").duration_ns] | add
         | expect("no more than the waits"; . <= report.threads[0].runnable_ns + report.threads[0].unknown_ns))' \
        --argjson heavy "$heavy" --argjson light "$light" --argjson waiter "$WORKLOAD" \
        --argjson heavy_ns $(($(scheduled_ns "$heavy" 1) - heavy_ns)) \
        --argjson light_ns $(($(scheduled_ns "$light" 1) - light_ns)) --arg cgroup "/${SCRATCH##*/}"
}

@test "a wait that ends on another CPU is blamed on the holder of the first" {
    (($(nproc) >= 2)) || skip "needs two CPUs"
    spin hog
    local hog=$STARTED_PID
    spin waiter
    WORKLOAD=$STARTED_PID
    attach
    moves_and_blames() {
        taskset -pc 0 "$WORKLOAD" >/dev/null
        wait_until has_run_for "$hog" $(($(scheduled_ns "$hog" 1) + 50000000))
        taskset -pc 1 "$WORKLOAD" >/dev/null
        dial9ctl events test --type cpu_held --type switch_in --json | jq -s . | satisfies '
            group_by(.time_ns) | any(any(.type == "switch_in" and .cpu == 1)
                                     and any(.holder_pid == $hog and .cpu == 0))' \
            --argjson hog "$hog"
    }
    wait_until moves_and_blames
}

@test "a user's session learns how long others held the CPU, and not who they were" {
    stop_daemon
    configure 'group = nogroup'
    start_daemon
    spin secret
    spin waiter setpriv --reuid nobody --regid nogroup --clear-groups
    WORKLOAD=$STARTED_PID
    as_nobody dial9ctl attach "$WORKLOAD" --session test
    wait_until has_holder duration_ns
    finish_session
    check '[recorded("cpu_held") | select(.holder_tid != 0)
            | [.holder_pid, .holder_thread, .holder_cgroup, .threads]] | unique | equals([[null, null, null, null]])'
}

steal_ns() {
    awk -v hz="$(getconf CLK_TCK)" '$1 == "cpu" { printf "%.0f", $9 * 1e9 / hz }' /proc/stat
}

@test "steal_ns is the host's total in /proc/stat" {
    local before
    before=$(steal_ns)
    start_workload diary tick
    attach
    wait_until counter_is test steal_ns '. >= 0'
    finish_session
    check '[recorded("counter") | select(.name == "steal_ns").value]
           | expect("between two readings of the file"; min >= $before and max <= $after)' \
        --argjson before "$before" --argjson after "$(steal_ns)"
}
