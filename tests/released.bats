#!/usr/bin/env bats
# What version 0.1.0 stored still opens whole. golden/data-v1 is its data directory after
# `flock lock true` had waited for `flock lock sleep 0.3`, and ship-v1.json its shipper's state.

load lib/helpers

SNAPSHOT=golden-20270102T085623Z-stall.d9

setup() {
    open_test
    cp -r "$REPOSITORY/tests/golden/data-v1" data
    chmod -R go-rwx data
}

@test "a segment, its digest and its snapshot all show the stall" {
    local trace
    for trace in data/sessions/golden/0000000001.{d9,digest} "data/snapshots/$SNAPSHOT"; do
        dial9ctl verify "$trace"
        check_output '.stalls[0] | [.tid, .wait, .start_ns] | equals([31999, "lock", 5215468792656])' \
            dial9ctl why "$trace" --json
        check_output '.findings[0] | [.kind, .tid] | equals(["lock_contention", 31999])' \
            dial9ctl report "$trace" --json
    done
}

@test "a daemon serves the session and lists the snapshot" {
    printf '%s\n' '[daemon]' 'max-age = 3650d' 'digest-age = 3650d' >dial9d.conf
    start_daemon
    check_output '.stalls[0].tid | equals(31999)' dial9ctl why golden --json
    check_output '.snapshots | map([.rule, .tid, .duration_ns]) | equals([["stall>100ms", 31999, 203092949]])' \
        dial9ctl list --snapshots --json
}

@test "the shipper sends nothing again" {
    printf '#!/bin/sh\necho "$@" >>%q\n' "$PWD/sent" >send
    chmod +x send
    local ship=(dial9ctl ship --config /dev/null --data-dir data --state-dir ship --exec "$PWD/send" --once)
    "${ship[@]}"
    assert_equal "$(wc -l <sent)" 2
    cp "$REPOSITORY/tests/golden/ship-v1.json" ship/exec-*.json
    "${ship[@]}"
    assert_equal "$(wc -l <sent)" 2
}
