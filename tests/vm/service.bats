#!/usr/bin/env bats
# The installed package under systemd, with the hardened unit. The last test purges it.

load guest

ALICE=(setpriv --reuid 4001 --regid 4001)

# Copies diary to a directory that only Alice can enter, and starts it there as her.
start_ticker_of_alice() {
    install -d -m 700 -o 4001 "$1"
    install -m 700 -o 4001 "$(command -v diary)" "$1/diary"
    start_workload "${ALICE[@]}" --clear-groups "$1/diary" tick
    release_workload
}

as_member() {
    "${ALICE[@]}" --groups dial9 "$@"
}

# The service's process differs from this one, and answers.
has_replaced() {
    [[ $(unit_property MainPID) != "$1" ]] && dial9ctl list &>/dev/null
}

# has_copy FILE PATTERN
has_copy() {
    cmp -s "$1" "$(find /var/lib/dial9-ship -path "$2")"
}

release_unit() {
    wait_until has_logged ready
    WORKLOAD=$(unit_property MainPID "$1")
    release_workload
}

# bats test_tags=share:6_1
@test "the package enables a service that is confined" {
    assert systemctl is-enabled dial9d
    local pid
    pid=$(unit_property MainPID)
    run -0 cat "/proc/$pid/status" "/proc/$pid/limits"
    assert_line $'Seccomp:\t2'
    assert_line $'NoNewPrivs:\t1'
    assert_line --regexp '^Max core file size +0 +0 '
    refute nsenter --target "$pid" --mount touch /etc/written
    refute [ "/proc/$pid/ns/net" -ef /proc/1/ns/net ]
    assert_equal "$(unit_property DropInPaths)" /run/systemd/generator/dial9d.service.d/10-memory.conf
    local -A mebibytes_by_possible_cpus=([0-1]=832 [0-15]=896)
    assert_equal "$(($(</sys/fs/cgroup/system.slice/dial9d.service/memory.max) >> 20))" \
        "${mebibytes_by_possible_cpus[$(</sys/devices/system/cpu/possible)]}"
    assert_equal "$(stat -c '%a %U:%G' /run/dial9/dial9d.sock)" '660 root:dial9'
    assert [ "$(unit_property WatchdogTimestampMonotonic)" -gt "$(unit_property ActiveEnterTimestampMonotonic)" ]
}

@test "stacks are whole, and a timer that fires under a spinner is an interrupt" {
    start_workload diary timer-under-spinner
    record_workload
    run_workload
    finish_session "$SESSION"
    check '
        each(10; logged("sleep") | waits_in;
             (.out.stack | runs_through(["do_nanosleep_\\[k\\]", "sleep_for;nap;.*main;.*_start"])),
             (.wakeup | [.waker_context, .waker_tid] | equals(["irq", null]))),
        each(3; recorded("sample") | select(calls("spin_for")); .stack | runs_through(["run_thread"])),
        (report | .lost_events, .stacks.missing | equals(0))'
    check_output '.daemon.recognition | .kernel.hits, .user.hits | at_least(1)' dial9ctl status --json
}

# bats test_tags=share:6_1
@test "another user's program in a closed home has whole stacks" {
    start_ticker_of_alice /home/alice
    record_workload
    ticks_have_whole_stacks "$WORKLOAD"
}

# bats test_tags=share:6_12
@test "a deleted program in a mount namespace of its own has whole stacks" {
    mkdir private
    start_workload unshare --mount sh -c \
        'mount -t tmpfs none private && cp "$0" private/ && exec private/diary tick' "$(command -v diary)"
    rm "/proc/$WORKLOAD/root$SCRATCH/private/diary"
    release_workload
    record_workload
    ticks_have_whole_stacks "$WORKLOAD"
}

@test "counters show a quota, and an accept queue filling in another network namespace" {
    load lib/counters
    start_isolated deaf
    limit_cpu "$WORKLOAD"
    record_workload
    knock 2
    wait_until counter_is "$SESSION" accept_queue '. == 2'
    check_output '[.counters[].name] | unique | length | equals(14)' dial9ctl report "$SESSION" --json
}

# bats test_tags=share:6_1
@test "a member of dial9 records their own process, but not root's, and cannot open the data" {
    start_ticker_of_alice "$SCRATCH/alice"
    as_member dial9ctl attach "$WORKLOAD" --session "$SESSION"
    ticks_have_whole_stacks "$WORKLOAD"
    run -0 as_member dial9ctl export "$SESSION" --format folded --kind offcpu
    assert_line --partial 'main;run_tick;sleep_for'
    refuses 1 permission as_member dial9ctl attach $$
    refuses 2 'permission denied' as_member ls /var/lib/dial9
    refuses 1 permission "${ALICE[@]}" --clear-groups dial9ctl list
}

# bats test_tags=share:6_1
@test "a rule for a unit, added by a reload, follows its service through a restart" {
    configure "[session $SESSION]" 'unit = ticker.service' 'max-overhead = 0'
    wait_until session_is "$SESSION" true
    after_test systemctl stop ticker
    systemd-run --unit ticker --property "StandardOutput=truncate:$SCRATCH/workload.out" \
        "$(command -v diary)" tick
    release_unit ticker
    local first=$WORKLOAD
    ticks_have_whole_stacks "$first"

    : >workload.out
    systemctl restart ticker
    release_unit ticker
    assert_not_equal "$WORKLOAD" "$first"
    ticks_have_whole_stacks "$WORKLOAD"
}

# bats test_tags=share:6_12
@test "the shipper's unit is off at first, and then ships with exec as a user who can only read" {
    refute systemctl is-enabled dial9-ship
    refute systemctl is-active dial9-ship
    local out=/var/lib/dial9-ship/out
    configure '[ship]' "exec = sh -c 'test ! -w \"\$0\" && install -D \"\$0\" \"$out/\$DIAL9_KEY\"'"
    after_test systemctl stop dial9-ship ticker
    systemctl start dial9-ship
    systemd-run --unit ticker --property "StandardOutput=truncate:$SCRATCH/workload.out" \
        "$(command -v diary)" tick
    release_unit ticker
    record_workload --service-from unit
    dial9ctl detach "$SESSION"

    local copy="$out/*/service=ticker/*-$SESSION-1.d9"
    wait_until has_copy "/var/lib/dial9/sessions/$SESSION/0000000001.d9" "$copy"
    assert_equal "$(find "$out" -path "$copy" -printf %u)" dial9-ship
    check_output '.destinations[0] | (.name | equals("exec")), (.error | equals(null))' \
        dial9ctl ship --status --json
    refuses 2 'permission denied' as_member ls /var/lib/dial9/sessions
}

# bats test_tags=share:6_1
@test "a reload fails on a bad config, and the service goes on" {
    local pid
    pid=$(unit_property MainPID)
    refute configure '[daemon]' 'max-disk = plenty'
    assert_equal "$(unit_property MainPID)" "$pid"
    assert dial9ctl list
}

@test "--all records processes old and new, but not the daemon" {
    dial9ctl attach --all --session "$SESSION" --max-overhead 0
    start_ticker
    ticks_have_whole_stacks "$WORKLOAD"
    dial9ctl detach "$SESSION"
    check_output "[.threads[].pid] | (index(1) | at_least(0)), (index($(unit_property MainPID)) | equals(null))" \
        dial9ctl report "$SESSION" --json
}

# bats test_tags=share:6_1
@test "systemd restarts a killed daemon, which resumes its sessions" {
    start_ticker
    record_workload
    local pid
    pid=$(unit_property MainPID)
    kill -KILL "$pid"
    wait_until has_replaced "$pid"
    assert session_is "$SESSION" ".state == \"recording\" and .pids == [$WORKLOAD]"
}

# bats test_tags=share:6_1
@test "CAP_SYS_ADMIN can go where perf_event_paranoid is 2" {
    local drop_in=/run/systemd/system/dial9d.service.d/test.conf
    after_test systemctl daemon-reload
    after_test rm "$drop_in"
    install -D -m 644 <(printf '[Service]\nCapabilityBoundingSet=~CAP_SYS_ADMIN\n') "$drop_in"
    set_sysctl kernel.perf_event_paranoid 2
    after_test systemctl stop dial9d
    systemctl daemon-reload
    systemctl restart dial9d
    run -0 unit_property CapabilityBoundingSet
    refute_output --partial cap_sys_admin

    # Only /proc/PID/map_files leads to a deleted library.
    cp /lib/x86_64-linux-gnu/libc.so.6 .
    LD_LIBRARY_PATH=$SCRATCH start_ticker
    rm libc.so.6
    record_workload
    ticks_have_whole_stacks "$WORKLOAD"
}

# dpkg runs the same scripts for the same version as for a newer one.
# bats test_tags=share:6_12
@test "a session and a changed config live through an upgrade" {
    systemctl start dial9d
    start_ticker
    record_workload
    echo '# changed' >>/etc/dial9/dial9d.conf
    local pid began_ns upgraded_ns
    pid=$(unit_property MainPID)
    began_ns=$(dial9ctl report "$SESSION" --json | jq .start_ns)
    dpkg --no-triggers --install "$DEB"
    assert has_replaced "$pid"
    upgraded_ns=$(($(unit_property ExecMainStartTimestampMonotonic) * 1000))

    ticks_have_whole_stacks "$WORKLOAD"
    check_output "(.start_ns | equals($began_ns)), (.end_ns | at_least($upgraded_ns))" \
        dial9ctl report "$SESSION" --json
    assert grep -q '^# changed' /etc/dial9/dial9d.conf
}

# bats test_tags=share:6_12
@test "removing the package stops the service and keeps the data, and purging deletes it" {
    dpkg --no-triggers --remove dial9
    refute systemctl is-active dial9d
    assert [ -d /var/lib/dial9/sessions ]
    dpkg --no-triggers --purge dial9
    refute [ -e /var/lib/dial9 ]
    refute [ -e /var/lib/dial9-ship ]
    refute [ -e /etc/dial9 ]
}
