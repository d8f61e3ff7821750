#!/usr/bin/env bats
# A data directory that freezes, fills up or loses power, and a daemon that dies with work in hand.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
}

teardown() {
    thaw
    close_test
}

# The journal commits only when it is asked to, so what nobody syncs stays out of the image.
mount_disk() {
    mount -o loop,commit=600 "$1" data
    defer umount --quiet --lazy "$SCRATCH/data"
}

make_disk() {
    truncate -s 256M disk.img
    mkfs.ext4 -q -E nodiscard,lazy_itable_init=0 disk.img
    mkdir data
    mount_disk disk.img
}

# The freezer thaws at a word from the test, at the test's death, or else after a while.
freeze_disk() {
    assert_equal "$(losetup -nO BACK-FILE "$(findmnt -no SOURCE --mountpoint data)")" "$SCRATCH/disk.img"
    exec {FREEZER}> >(exec setsid bash -c 'cd data && fsfreeze -f . && echo >../frozen &&
        { read -rt 150; fsfreeze -u .; rm ../frozen; }' 3>&-)
    wait_until test -e frozen
}

thaw() {
    [[ -n ${FREEZER:-} ]] || return 0
    echo >&"$FREEZER"
    FREEZER=
    wait_until test ! -e frozen
}

# What the filesystem has sent to its image is all that a disk would have.
cut_power() {
    freeze "$DAEMON"
    cp --sparse=always disk.img after.img
    kill_daemon
    wait_until umount --quiet data
    mount_disk after.img
}

fill_disk() {
    run ! dd if=/dev/zero of=data/ballast bs=4K
    assert_output --partial 'No space left'
}

# fire [ATTACH OPTION]...: records one held mutex, until the daemon says that its trigger has fired.
fire() {
    start_workload waits hold
    attach --trigger 'stall>100ms' "$@"
    run_workload
    wait_until session_is test '.triggers.fired == 1'
    dial9ctl verify test # in case it fired before the wait's end, which this has written
}

has_snapshots() {
    dial9ctl list --snapshots --json | satisfies ".snapshots | length == $1"
}

# shows_the_wait SOURCE: its top stall is the wait that the workload logged, with the lock's holder.
shows_the_wait() {
    dial9ctl verify "$1"
    check_output '.stalls[0] | (.tid | equals(logged("wait").tid)),
                  (any(.chain[]; .tid == workload_pid) | equals(true))' dial9ctl why "$1" --json
}

snapshot_shows_the_wait() {
    wait_until has_snapshots 1
    shows_the_wait "$(dial9ctl list --snapshots --json | jq -r '.snapshots[0].path')"
    wait_until status_is '.daemon | .pending_snapshots == 0 and .failed_snapshots == 0'
}

anonymous_kib() {
    awk '/^RssAnon/ { print $2 }' "/proc/$DAEMON/status"
}

# keeps_answering SECONDS: until $SECONDS gets there, each `status` takes less than a second.
keeps_answering() {
    while ((SECONDS < $1)); do
        DIAL9_TIMEOUT=1s dial9ctl status >status.txt 2>&1 || fail "$(<status.txt)"
        sleep 0.2
    done
}

@test "through 30 s of a frozen disk, with the log on it, stalls are recorded and status answers" {
    make_disk
    ln -s data/log daemon.err
    configure 'segment-time = 2s'
    start_daemon
    start_workload waits hold
    attach --trigger 'stall>100ms' --look-forward 1s
    dial9ctl attach "$WORKLOAD" --session ring --in-memory 8M

    freeze_disk
    local thaw_at=$((SECONDS + 31))
    keeps_answering $((SECONDS + 4))
    run_workload
    keeps_answering $((SECONDS + 4))
    shows_the_wait test
    shows_the_wait ring
    dial9ctl attach $$ --session late --no-children
    dial9ctl detach late
    keeps_answering "$thaw_at"
    assert grep -q 'session test cannot write: the disk .* has not answered' status.txt
    assert status_is '.daemon.pending_snapshots == 1'
    refute grep -q saved daemon.err
    thaw

    snapshot_shows_the_wait
    dial9ctl detach test
    shows_the_wait data/sessions/test
    check_output '[.lost_events, .gap_count] | equals([0, 0])' dial9ctl report data/sessions/test --json
    assert grep -q 'detach late' daemon.err
    assert satisfies '.live == false' <data/state/late.json
}

@test "a busy session that overflows the write queue has a counted gap, and spares a quiet one" {
    make_disk
    configure 'max-write-queue = 1M'
    start_daemon
    start_workload pingpong --wait --seconds 150
    local busy=$WORKLOAD
    dial9ctl attach "$busy" --session busy
    mv workload.out busy.out
    start_workload waits hold
    attach

    freeze_disk
    kill -USR1 "$busy"
    wait_until session_is busy '.lost_events > 0 and (.error | test("max-write-queue"))'
    local before_kib
    before_kib=$(anonymous_kib)
    run_workload
    wait_until session_is busy '.lost_events > 1e6'
    [[ -n ${SANITIZED:-} ]] || assert [ $(($(anonymous_kib) - before_kib)) -lt 32768 ]
    assert status_is '[.sessions[].queued_bytes] | add <= 1048576'
    freeze "$busy"
    thaw

    wait_until status_is 'all(.sessions[]; .error == null)'
    dial9ctl detach busy
    local lost
    lost=$(dial9ctl list --json | jq '.sessions[] | select(.name == "busy").lost_events')
    dial9ctl verify data/sessions/busy
    check_output "(.lost_events | equals($lost))"',
                  (any(.gaps[]; .reason == "write_failed") | equals(true))' \
        dial9ctl report data/sessions/busy --json
    assert session_is test '.queued_bytes < 65536'
    check_output '[.gaps[] | select(.reason == "write_failed")] | equals([])' dial9ctl report test --json
}

@test "a log that nobody reads holds up nothing, and loses no line" {
    mkfifo log
    local reader
    exec {reader}<>log
    start daemon sh -c 'exec dial9d --config /dev/null --socket "$DIAL9_SOCKET" --data-dir data 2>log'
    DAEMON=$STARTED_PID
    wait_until daemon_has_settled
    run ! dd if=<(yes '') of=log bs=1 oflag=nonblock
    dial9ctl attach $$ --session test --no-children --freq 1
    for _ in 1 2 3; do
        DIAL9_TIMEOUT=10s dial9ctl pause test
    done
    start log cat log
    has_all() {
        (($(grep -c 'pause test' log.out) == 3))
    }
    wait_until has_all
    exec {reader}<&-
}

@test "after a power cut a saved snapshot is whole, the session resumes, and at most 5 s are lost" {
    make_disk
    configure 'segment-time = 3s'
    start_daemon
    fire --look-forward 100ms
    wait_until grep -q 'fired .* saved' daemon.err
    cut_power
    start_daemon
    snapshot_shows_the_wait
    assert session_is test '.state == "recording"'

    dial9ctl snapshot test --next 7s -o later.d9
    local cut_ns
    cut_ns=$(dial9ctl report test --json | jq .end_ns)
    mv after.img disk.img
    cut_power
    check_output ".end_ns | at_least($cut_ns - 5e9)" dial9ctl report data/sessions/test --json
    start_daemon
    dial9ctl verify data/sessions/test
    assert session_is test '.state == "recording"'
}

@test "a hit whose daemon is killed during the look-forward is saved once, by the next daemon" {
    start_daemon
    fire --look-forward 1h
    wait_until test -e data/state/hits/1.json
    cp data/state/hits/1.json hit.json
    kill_daemon
    start_daemon
    snapshot_shows_the_wait

    stop_daemon
    cp hit.json data/state/hits/1.json
    start_daemon
    wait_until test ! -e data/state/hits/1.json
    assert has_snapshots 1
}

@test "a hit is counted as failed if its trace died with the daemon, or its note is damaged" {
    start_daemon
    fire --look-forward 1h --in-memory 4M
    wait_until test -e data/state/hits/1.json
    kill_daemon
    jq '.hit.session = "../escape"' data/state/hits/1.json >data/state/hits/2.json
    start_daemon
    wait_until status_is '.daemon | .failed_snapshots == 2 and .pending_snapshots == 0'
    assert grep -q 'fired stall>100ms: waiter .* its snapshot is lost' daemon.err
    run dial9ctl metrics
    assert_line 'dial9_snapshots_failed_total 2'
    run dial9ctl status
    assert_output --partial '2 lost'
}

@test "a hit on a full disk is saved once there is room" {
    mount_tmpfs data 2M
    start_daemon
    start_workload waits hold
    attach --trigger 'stall>100ms' --look-forward 1ms
    fill_disk
    run_workload
    wait_until grep -q 'fired .*No space' daemon.err
    assert has_snapshots 0
    rm data/ballast
    snapshot_shows_the_wait
}

@test "an attach is refused on a full disk, and leaves nothing behind" {
    mount_tmpfs data 2M
    start_daemon
    start_ticker
    fill_disk
    refuses 1 'No space left' dial9ctl attach "$WORKLOAD" --session test
    assert status_is '.sessions == []'
    rm data/ballast
    attach
    assert session_is test '.error == null'
}
