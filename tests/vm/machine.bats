#!/usr/bin/env bats
# Changes to the whole machine while the service records.

load guest

set_cpu1_online() {
    echo "$1" >/sys/devices/system/cpu/cpu1/online
}

# Starts a program there, so that its mappings have to be heard of through that CPU too.
cpu_is_sampled() {
    start_workload taskset -c "$1" diary tick
    release_workload
    wait_until has_recorded '"spin_for","run_tick","main"' --pid "$WORKLOAD" --type sample
    check "each(1; recorded(\"sample\") | select(calls(\"run_tick\")); .cpu | equals($1))"
    stop "$WORKLOAD" || true
}

segment_count() {
    find "/var/lib/dial9/sessions/$SESSION" -name '*.d9' | wc -l
}

has_segments() {
    (($(segment_count) >= $1))
}

step_clock_and_rotate() {
    date --set "$1"
    wait_until has_segments $(($(segment_count) + 2))
}

@test "kernel frames are named under kptr_restrict=2, also in a module loaded later" {
    set_sysctl kernel.kptr_restrict 2
    systemctl restart dial9d
    truncate --size 1M disk
    dial9ctl attach --name losetup --session "$SESSION" --max-overhead 0
    insmod /loop.ko
    # A new sector size waits, inside the module, for the device's queue to freeze.
    losetup /dev/loop0 disk
    after_test losetup --detach /dev/loop0
    losetup --sector-size 1024 /dev/loop0
    wait_until has_recorded blk_mq_freeze_queue_wait --type switch_out
    # Before the daemon's own BPF programs go. Traces leave out suffixes such as .isra.0.
    cut -d' ' -f3 /proc/kallsyms | cut -f1 | cut -d. -f1 | sort -u >known
    finish_session "$SESSION"

    jq -r '.stack[]? | select(endswith("_[k]")) | rtrimstr("_[k]")' events.json | sort -u >named
    assert_equal "$(comm -23 named known)" ''
    check '
        each(1; recorded("switch_out") | select(calls("blk_mq_freeze_queue_wait_[k]"));
             .stack | runs_through(["(lo_ioctl|loop_set_block_size)_\\[k\\]", "blkdev_ioctl_\\[k\\]", "\\w*ioctl"]))'
}

# bats test_tags=spare-cpus
@test "the maps are sized by the CPUs that are present, not by those that are possible" {
    assert [ "$(cut -d- -f2 /sys/devices/system/cpu/possible)" -ge 15 ]
    start_ticker
    record_workload
    local locked
    locked=$(cat /proc/"$(unit_property MainPID)"/fdinfo/* | awk '$1 == "memlock:" { sum += $2 } END { print sum }')
    check_output "(.daemon.cost.map_bytes | between(8e6; 20e6)), ($locked | between(1e6; 20e6))" dial9ctl status --json
}

@test "every online CPU is sampled, though one is offline at the start and comes and goes" {
    after_test set_cpu1_online 1
    set_cpu1_online 0
    systemctl restart dial9d
    dial9ctl attach --name diary --session "$SESSION" --max-overhead 0
    cpu_is_sampled 0
    set_cpu1_online 1
    cpu_is_sampled 1
    set_cpu1_online 0
    set_cpu1_online 1
    cpu_is_sampled 1
}

# bats test_tags=share:6_1
@test "steps of the wall clock change neither durations, nor --last, nor retention" {
    configure '[daemon]' 'max-age = 30m' 'digest-age = 30m' 'segment-time = 1s'
    start_ticker
    local began began_ns oldest
    began=$(cut -d. -f1 /proc/uptime)
    record_workload
    wait_until has_segments 2
    oldest=$(find "/var/lib/dial9/sessions/$SESSION" -name '*.d9' | sort | head -n 1)
    began_ns=$(dial9ctl report "$SESSION" --json | jq .start_ns)

    step_clock_and_rotate '+1 hour'
    step_clock_and_rotate '-2 hours'
    step_clock_and_rotate '+1 hour'
    dial9ctl detach "$SESSION"
    local elapsed=$(($(cut -d. -f1 /proc/uptime) - began + 1))

    assert [ -e "$oldest" ]
    check_output "
        (.end_ns - .start_ns) as \$span
        | (.start_ns | equals($began_ns)), (\$span | between(4e9; ${elapsed}e9)),
          (.threads[0] | (time_in_states | near(\$span; 1e9)), (.unknown_ns | between(0; 1e9)))" \
        dial9ctl report "$SESSION" --json
    check_output '(.end_ns - .start_ns | equals(3e9)), (.threads[0].switches | at_least(10))' \
        dial9ctl report "$SESSION" --json --last 3s
}

# bats test_tags=share:6_12
@test "a --freq above the kernel's limit is refused with the fix, and a lower one works" {
    set_sysctl kernel.perf_event_max_sample_rate 200
    start_ticker
    refuses 1 'lower --freq.*perf_event_max_sample_rate' record_workload --freq 500
    record_workload --freq 150
    wait_until has_recorded '"run_tick"' --type sample
}
