#!/usr/bin/env bats
# Probes come out in time: before their file is rewritten, and when the daemon stops.

load lib/helpers

# library NAME INSTRUCTIONS: one that has the function `work`.
library() {
    printf '.globl work\n.type work, @function\nwork: %s\n.size work, . - work\n' "$2" |
        gcc -x assembler -shared -Wl,-z,noexecstack -o "$1" -
}

# bats test_tags=host-only
@test "a probed library that is rewritten in place and loaded again runs unharmed" {
    # The first one's `ret` is at the offset of a byte of the second one's constant, and equals it.
    library plugin.so 'movl $7, %eax; ret'
    library next.so 'nop; movl $0xc3000008, %eax; ret'
    start_workload reloader ./plugin.so next.so
    attach --span work
    assert session_is test '.probes.count == 2'
    run_workload
    check '[logged("result").value] | equals([7, 3271557128])'
    finish_session
    check 'count(recorded("span")) | at_least(1)'
}

@test "a file that is open for writing has no probes, and gets them back if it is unchanged" {
    echo 'void work(void) {}' | gcc -x c -shared -o plugin.so -
    start_workload env LD_PRELOAD="$PWD/plugin.so" calls many
    attach --span work
    local writer
    exec {writer}>>plugin.so
    wait_until session_is test '.probes | .count == 0 and (.problems | tostring | test("open for writing"))'
    exec {writer}>&-
    wait_until session_is test '.probes | .count == 2 and .problems == []'
}

# bats test_tags=host-only
@test "the daemon stops within 3 s with 200 probed functions" {
    grep -q bpf_uprobe_multi_link_attach /proc/kallsyms && [[ $(uname -r) != 6.[0-9].* ]] ||
        skip "this kernel takes uprobes out one at a time"
    for number in {1..200}; do
        echo "int step$number(int x) { return x + $number; }"
    done | gcc -x c -shared -o steps.so -
    start_workload env LD_PRELOAD="$PWD/steps.so" calls many
    attach --span 'step[0-9]*'
    assert session_is test '.probes.count == 400'
    local began_us=${EPOCHREALTIME/./}
    stop_daemon
    assert [ $((${EPOCHREALTIME/./} - began_us)) -lt 3000000 ]
}
