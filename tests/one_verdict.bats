#!/usr/bin/env bats
# A trigger, its snapshot's `why`, `report`, the viewer's page and the digest show the same stall.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
    export TZ=UTC
}

watch() {
    start_workload requests "$1"
    attach --trigger 'stall>200ms' --look-forward 300ms --debounce 1ms
}

has_snapshot() {
    dial9ctl list --snapshots --json | satisfies '.snapshots != []'
}

has_logged_times() {
    (($(grep -c "\"event\":\"$1\"" workload.out) == $2))
}

# nap COUNT: has the workload take its nap of that number.
nap() {
    wait_until has_logged_times ready "$1"
    release_workload
    wait_until has_logged_times nap "$1"
}

# reload_with LINE: a new pattern begins a new segment.
reload_with() {
    local segments=(data/sessions/test/*.d9)
    configure "$1"
    kill -HUP "$DAEMON"
    wait_until has_more_segments "${#segments[@]}"
}

has_more_segments() {
    dial9ctl events test >/dev/null
    (($(find data/sessions/test -name '*.d9' | wc -l) > $1))
}

# all_show EVENT NUMBER FUNCTION: the one stall that fired is the one that the workload logged so.
all_show() {
    wait_until has_snapshot
    dial9ctl detach test >/dev/null
    check_output '.sessions[0].triggers | equals({fired: 1, debounced: 0})' dial9ctl status --json
    dial9ctl list --snapshots --json | jq '.snapshots[0]' >trigger.json
    local snapshot tid
    snapshot=$(jq -r .path trigger.json)
    tid=$(jq .tid trigger.json)
    dial9ctl why "$snapshot" --tid "$tid" --min 200ms --json >why.json
    dial9ctl report test --json >report.json
    dial9ctl view test -o page.html
    node "$BATS_TEST_DIRNAME/viewer/read_stall.mjs" page.html report.json "$tid" >page.json
    mkdir digests
    cp data/sessions/test/*.digest digests
    dial9ctl report digests --top 100 --json >digests.json

    # Only `why` counts the wait for a CPU after a wakeup. A trigger may fire before the stall ends.
    check 'def place: capture(" in (?<name>\\w+)").name;
        [inputs] as [$trigger, $why, $page, $digests] | [logged($event)][$number - 1] as $truth
        | ($why.stalls | if length == 1 then .[0] else fail("one stall") end) as $stall
        | ($stall.duration_ns - sum($stall | select(.state != "turn").chain[]
                                    | select(.state == "runnable").duration_ns)) as $length_ns
        | ($stall | (.tid | equals($truth.tid)), (.start_ns | near($truth.start_ns; 50e6)),
            (.duration_ns | near($truth.time_ns - $truth.start_ns; 50e6)), calls($function)),
          ($trigger | (.tid | equals($stall.tid)), (.duration_ns | between(200e6; $stall.duration_ns)),
            (.time_ns | between($stall.start_ns; $stall.start_ns + $stall.duration_ns)),
            (.reason | place | equals($stall.summary | place))),
          ([report.findings[] | select(.tid == $stall.tid and .longest_ns > 200e6 and calls($function))]
            | (length | equals(1)), (.[0] | [.time_ns, .longest_ns, .count, .stack]
                                          | equals([$stall.start_ns, $length_ns, 1, $stall.stack]))),
          ($page | [.facts.Thread, .facts.From, .duration_ns, .stack]
            | equals(["\($stall.thread)[\($stall.tid)]", $stall.time[11:26], $length_ns, $stall.stack])),
          ([$digests.digests.stalls[] | select(.tid == $stall.tid and .duration_ns > 200e6)
            | [.start_ns, .duration_ns, .state, .stack]]
            | equals([[$stall.start_ns, $length_ns, $stall.state, $stall.stack]]))' \
        --arg event "$1" --argjson number "$2" --arg function "$3" \
        trigger.json why.json page.json digests.json
}

@test "all show a sleep that the operator calls a stall" {
    configure 'stall-function = *nanosleep*'
    start_daemon
    watch naps
    nap 1
    all_show nap 1 sleep_for
}

@test "all show a long turn" {
    start_daemon
    watch spike
    # So that the turn is spent running, however busy the machine is.
    chrt --all-tasks --fifo --pid 1 "$WORKLOAD"
    run_workload
    all_show spike 1 handle_spike
    check 'input.stalls[0].state | equals("turn")' why.json
}

@test "after a reload, all judge each sleep by the patterns of its own time" {
    configure 'idle-function = nap'
    start_daemon
    watch naps
    nap 1
    reload_with 'stall-function = *nanosleep*'
    nap 2
    wait_until has_snapshot
    reload_with 'idle-function = nap'
    nap 3
    all_show nap 2 sleep_for
}
