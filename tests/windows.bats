#!/usr/bin/env bats
# Choosing a window by --at and by bare digits.
# shellcheck disable=SC2016

load lib/helpers

# Three seconds of a ticker, and the start of a second that lies wholly inside them.
setup_file() {
    ((EUID == 0)) || return 0
    open_scratch
    start_ticker
    dial9ctl record -o ticks.d9 --duration 3s -p "$WORKLOAD"
    export TRACE=$SCRATCH/ticks.d9 TZ=UTC
    SECOND=$(($(date +%s -d "$(dial9ctl report ticks.d9 --json | jq -r .time)") + 1))
    export SECOND
}

teardown_file() {
    close_scratch
}

setup() {
    open_test
}

# window OPTION...: its start by the wall clock, and its length in milliseconds.
window() {
    dial9ctl report "$TRACE" --json "$@" | jq -r '"\(.time[:23]) \((.end_ns - .start_ns) / 1e6 | round)"'
}

@test "report --at takes the second that is named, or the second around a finer time" {
    assert_equal "$(window --at "$(date -d "@$SECOND" +%T)")" "$(date -d "@$SECOND" +%FT%T).000 1000"
    assert_equal "$(window --at "$(date -d "@$SECOND" +%T.750000000)")" "$(date -d "@$SECOND" +%FT%T).250 1000"
    assert_equal "$(window --at "@$SECOND" --until "@$SECOND.5")" "$(date -d "@$SECOND" +%FT%T).000 500"
    assert_equal "$(window --at -0s | cut -d' ' -f2)" 500
    refuses 1 'outside.*covers' dial9ctl report "$TRACE" --at 2001-01-01
    refuses 2 'outside the window' dial9ctl report "$TRACE" --at -2s --last 1s
}

@test "a window of no length is refused by every command that takes one" {
    for command in report why events 'view -o out' 'snapshot -o out' 'export --format folded' "diff $TRACE"; do
        # shellcheck disable=SC2086
        refuses 2 'no length' dial9ctl $command "$TRACE" --since "@$SECOND" --until "@$SECOND"
    done
    refuses 2 'no length' dial9ctl report "$TRACE" --since -0s
    assert [ ! -e out ]
}

@test "digits alone are a time of day, a date or an error, and never the whole trace by mistake" {
    local expected
    expected=$(window --since "@$SECOND")
    for form in %H%M%S %H%M%SZ %Y%m%d%H%M%S %Y%m%d-%H%M%S; do
        assert_equal "$(window --since "$(date -d "@$SECOND" "+$form")")" "$expected"
    done
    refuses 1 'outside.*covers' dial9ctl report "$TRACE" --since "$(date -d "@$((SECOND + 86400))" +%Y%m%d)"
    for digits in 5 30 0646 996607 1234567; do
        refuses 2 'not a time' dial9ctl report "$TRACE" --since "$digits"
    done
    assert_equal "$(window --since 0)" "$(window)"
}
