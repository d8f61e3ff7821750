#!/usr/bin/env bats
# Assembly, generated code and fibers have their true callers, and no stack is whole by luck.

load lib/helpers

has_samples() {
    (($(dial9ctl events test --type sample --json | grep -c "$1") >= 200))
}

# sample_until FUNCTION [running]: records WORKLOAD until enough samples have the function.
sample_until() {
    attach --freq 999
    [[ ${2:-} == running ]] || release_workload
    wait_until has_samples "$1"
    finish_session
}

# samples_are LEAVES CHAIN: each sample under one of the leaves is just this chain, from the leaf out.
samples_are() {
    check 'each(100; recorded("sample").stack | map(select(is_kernel | not)) | join(";") | select(test($leaves));
                expect($chain; test("^(\($chain))$")))' --arg leaves "$1" --arg chain "$2"
}

TO_ROOT='step;repeat;run_[a-z_]+;main;[^;]+;__libc_start_main;_start'

# judge_steps THREAD [OPTION]...: single-steps it, and leaves the verdicts of a shadow stack in verdicts.json.
judge_steps() {
    "$BUILD/tests/bench/truth_judge" --thread "$@" >verdicts.json
}

@test "assembly without rules has its caller, whatever the process says of frame pointers" {
    JAVA_TOOL_OPTIONS=-XX:+PreserveFramePointer start_workload assembly bare
    sample_until bare_
    samples_are '^bare_' "(bare_[a-z_]+|bare_pushes;bare_calls);$TO_ROOT"
}

@test "a rule is followed whatever its registers and operations, unless the code contradicts it" {
    start_workload assembly stated
    sample_until cfa_
    samples_are '^(cfa_|keeps_|understated)' "(keeps_scratch;)?(cfa_[a-z_]+|understated[a-z_]*);$TO_ROOT"
}

@test "a moved return address and a frame behind an indirect jump give no false caller" {
    start_workload assembly builtins
    sample_until Builtins_
    samples_are '^Builtins_' "Builtins_[A-Za-z]+;$TO_ROOT"
}

@test "generated code without a frame pointer has its caller" {
    start_workload assembly generated
    sample_until spin
    samples_are '^spin' "spin;.anon..0x[0-9a-f]+;through_trampoline;$TO_ROOT"
}

@test "a fiber of makecontext is whole at its entry" {
    start_workload assembly ucontext
    sample_until spin
    samples_are '^spin' 'spin;step;repeat;fiber;(__start_context|libc.so.6\+0x[0-9a-f]+)'
}

@test "a coroutine whose first return address is 0 is whole" {
    start_workload assembly coroutine
    sample_until spin
    samples_are '^spin' 'spin;step;repeat;fiber'
}

@test "samples and waits under another tool's return probes are whole" {
    ROUNDS=2000000 start_workload assembly return-probe
    sample_until spin
    # The kernel replaces a return address a moment before it lists the true one.
    check '[recorded("sample") | select(calls("spin")).stack] | (map(select(is_whole)) | length) / length
           | at_least(0.97)'
    check 'each(100; recorded("sample") | select(calls("spin")).stack | select(is_whole);
                runs_through(["spin;probed;step;repeat", "main"])),
           each(20; recorded("switch_out") | select(.state == "sleeping" and calls("sleep_for"));
                .stack | runs_through(["sleep_for;probed;step;repeat", "main"]))'
}

@test "assembly in a Node.js addon keeps its callers" {
    gcc -D_GNU_SOURCE -O2 -g -fno-omit-frame-pointer -fno-optimize-sibling-calls -shared -fPIC \
        -o addon.node "$REPOSITORY/tests/workloads/runtimes/addon.c"
    start_workload node -e '
        const work = require("./addon.node");
        require("fs").writeSync(1, JSON.stringify({event: "ready"}) + "\n");
        for (;;) work();'
    sample_until addon_kernel running
    samples_are '^addon_kernel' 'addon_kernel;addon_step;addon_work;.*;__libc_start_main;_start'
}

@test "at no instruction of such code does a stack differ from the calls that were made" {
    for scenario in bare stated builtins generated; do
        ROUNDS=2 start_workload assembly "$scenario"
        release_workload
        wait_until has_logged spinning
        judge_steps "$WORKLOAD" --steps 600 --stride 1
        stop "$WORKLOAD" KILL || true
        jq -e '.wrong == 0 and .right > 20 * .cut' verdicts.json || fail "$scenario: $(<verdicts.json)"
    done
}

@test "nor does it in V8's builtins" {
    start node node --jitless "$REPOSITORY/tests/bench/truth_programs/orders.js"
    wait_until grep -q ready node.out
    judge_steps "$STARTED_PID" --steps 8000 --stride 4
    jq -e '.wrong == 0 and .right > 10 * .cut' verdicts.json || fail "$(<verdicts.json)"
}
