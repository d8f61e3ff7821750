#!/usr/bin/env bats
# A target that is busy from the start has its stacks while the worker is still reading its files.

load lib/helpers

@test "under 1% of a busy target's waits lack a stack in its first 250 ms" {
    # The daemon must get a CPU to ask for the first stacks, and nice counts only within a session.
    [[ ! -e /proc/$DAEMON/autogroup ]] || echo -20 >"/proc/$DAEMON/autogroup"
    start workload pingpong --seconds 60
    WORKLOAD=$STARTED_PID
    let_switch 1000
    attach
    let_switch 50000
    freeze "$WORKLOAD"
    dial9ctl detach test
    local start_ns
    start_ns=$(dial9ctl events test --type switch_out --json | head -n 1 | jq .time_ns)
    dial9ctl events test --type switch_out --until $((start_ns + 250000000)) --json >events.json
    check '[recorded("switch_out") | select(.state == "sleeping") | calls("take_turn")]
           | (length | at_least(100)), (count(.[] | select(not)) / length | between(0; 0.01))'
}
