#!/usr/bin/env bats
# `record -- COMMAND` holds the command until the session is attached.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
}

@test "a command's profile has none of dial9ctl's wait before the exec" {
    dial9ctl record -o sleep.d9 -- sleep 0.2
    run -0 dial9ctl export sleep.d9 --format folded --kind offcpu
    assert_line --regexp '^sleep;.*nanosleep'
    refute_line --partial recv
    read_trace sleep.d9
    check 'report.threads | (length | equals(1)), (.[0].name | equals("sleep"))'
    check '[$events[] | select(.thread == "dial9ctl" and .state == "sleeping")] | equals([])'
}
