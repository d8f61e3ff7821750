#!/usr/bin/env bats
# Time that was not recorded is never taken for time in which nothing went wrong.
# shellcheck disable=SC2016

load lib/helpers

now_ns() {
    python3 -c 'import time; print(time.monotonic_ns())'
}

# Sets SINCE and UNTIL to a stretch of the present, by the test's own clock.
take_window() {
    SINCE=$(now_ns)
    let_switch
    UNTIL=$(now_ns)
}

# check_all_unrecorded REASON WORDS: both commands say that of the whole of that stretch.
check_all_unrecorded() {
    local command window=(--since "$SINCE" --until "$UNTIL")
    for command in why report; do
        check_output "[.unrecorded[] | [.reason, .start_ns, .duration_ns]]
                      | equals([[\"$1\", $SINCE, $((UNTIL - SINCE))]])" \
            dial9ctl "$command" test "${window[@]}" --json
        run dial9ctl "$command" test "${window[@]}"
        assert_regex "${output//$'\n'/ }" "Not recorded: .*$2"
        refute_line --regexp 'No thread|^No findings$|[ ,]0 lost'
    done
    run dial9ctl why test --at "$SINCE"
    assert_line --regexp "^Not recorded: .*$2"
    refute_line --regexp 'No thread|Nothing was stalled'
}

@test "a window inside a pause" {
    start_ticker
    attach
    let_switch
    dial9ctl pause test
    take_window
    dial9ctl resume test
    let_switch
    dial9ctl detach test
    check_all_unrecorded paused 'was paused'
}

@test "a window inside a loss that began long before it" {
    stop_daemon
    start_daemon --ring-size 1M
    start_workload pingpong --wait --seconds 600
    attach
    release_workload
    freeze "$DAEMON"
    let_switch 100000
    sleep 2.5 # more than `why` reads before a window
    take_window
    let_switch 1000
    kill -CONT "$DAEMON"
    stop "$WORKLOAD" || true
    wait_until status_is '.daemon.losses.ring_full > 0'
    dial9ctl detach test || true
    check_all_unrecorded lost 'were lost'
}

@test "a window in which the timeline was shed" {
    start_workload chatter
    attach --max-overhead 0.05
    release_workload
    wait_until session_is test '.overhead.shedding == "timeline"'
    take_window
    dial9ctl detach test
    check_all_unrecorded shed 'was shed'
}

@test "time that is asked for beyond either end of a trace" {
    start_ticker
    attach
    let_switch
    finish_session
    local command start end
    start=$(jq .start_ns report.json)
    end=$(jq .end_ns report.json)
    local outside='[.unrecorded[] | select(.reason == "outside") | [.start_ns, .duration_ns]]'
    for command in why report; do
        check_output "$outside | equals([[$((start - 5000000)), 5000000], [$end, 7000000]])" \
            dial9ctl "$command" test --since $((start - 5000000)) --until $((end + 7000000)) --json
        check_output "$outside | equals([])" dial9ctl "$command" test --json
        check_output "$outside | equals([])" dial9ctl "$command" test --last 1ms --json
    done
    check_output "$outside | length | at_least(1)" \
        dial9ctl why test --at "$(jq -r '.time[:19] + "Z"' report.json)" --json
    run dial9ctl why test --last 1h --min 1h
    assert_line --regexp '^Not recorded: .*does not reach'
    refute_line --partial 'No thread'
}

@test "the end of a live session that has lasted long enough lacks nothing" {
    stop_daemon
    configure 'segment-time = 100ms'
    start_daemon
    start_ticker
    attach
    has_lasted() { dial9ctl report test --json | satisfies '.duration_ns > 1e9'; }
    wait_until has_lasted
    local command
    for command in why report; do
        check_output '[.unrecorded[].reason] - ["unknown_state"] | equals([])' \
            dial9ctl "$command" test --last 450ms --json
    done
}
