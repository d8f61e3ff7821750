#!/usr/bin/env bats
# Who is said to end a wait. Run it on PREEMPT_RT too, where interrupts are served by threads.

load lib/helpers

@test "a timer's wakeup is by an interrupt or a softirq, never by a task" {
    start_ticker
    attach
    let_switch 40
    finish_session
    check 'each(10; recorded("wakeup") | select(.waker_context != "unknown"
                                                and .time_ns > first(recorded("switch_out") | select(calls("run_tick"))).time_ns);
                .waker_context | expect("an interrupt or a softirq"; IN("irq", "softirq")))'
}
