#!/usr/bin/env bats
# Snapshots, `record`, and reading trace files, whole or not.

load lib/helpers

take_snapshot() {
    record_scenario diary handoff
    dial9ctl snapshot test -o trace.d9
}

# overwrite FILE OFFSET BYTES
overwrite() {
    printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

@test "a snapshot gives the same report to another user, without the daemon or the binary" {
    cp "$BUILD/tests/workloads/diary" diary
    record_scenario ./diary handoff
    dial9ctl snapshot test -o trace.d9
    dial9ctl report trace.d9 >report.txt
    stop "$WORKLOAD" || true
    stop_daemon
    rm -r diary data
    chmod a+r trace.d9

    assert grep -q receive_letter report.txt
    as_nobody dial9ctl report trace.d9 | diff - report.txt
    as_nobody dial9ctl report trace.d9 --json | sed 's/ trace.d9 / test /' | diff - report.json
}

@test "a snapshot of a running session has everything up to the call" {
    start_workload diary handoff
    attach
    run_workload
    dial9ctl snapshot test -o trace.d9
    assert session_is test '.state == "recording"'

    dial9ctl verify trace.d9
    read_trace trace.d9
    check '(report.end_ns | at_least(logged("done").time_ns)),
           (count(logged("receive") | sleeps_in) | at_least(15))'
}

@test "events come in time order, and can be narrowed by type, thread and time" {
    take_snapshot
    check '[$events[].time_ns] | equals(sort)'

    tid=$(jq -s 'map(select(.event == "send"))[0].tid' workload.out)
    dial9ctl events trace.d9 --json --type wakeup --tid "$tid" >narrowed.json
    check '[inputs] | (length | at_least(15)), equals([recorded("wakeup"; $tid)])' \
        --argjson tid "$tid" narrowed.json
    check_output '[.threads[].name] | equals(["receiver"])' dial9ctl report trace.d9 --json --thread 'rec*'
    check_output '[.start_ns, .end_ns] | equals([report.end_ns - 1e8, report.end_ns])' \
        dial9ctl report trace.d9 --json --last 100ms
}

@test "folded stacks add up to the samples and the waits" {
    folded_total() {
        dial9ctl export test --format folded --kind "$1" --thread alternator |
            awk -v frame="$2" 'index($0, frame) { sum += $NF } END { printf "%.0f", sum }'
    }
    record_scenario diary alternate
    check '
        ($samples | at_least(1), equals(count(recorded("sample") | select(calls("work"))))),
        ($waits | between(sum(logged("sleep") | waits_in | asleep_ns);
                          sum(logged("sleep") | .time_ns - .start_ns)))
    ' --argjson samples "$(folded_total cpu ';alternate;work')" \
        --argjson waits "$(folded_total offcpu ';alternate;nap;sleep_for')"
}

@test "a closed pipe is not an error" {
    start_workload pingpong --wait --rounds 5000
    attach
    run_workload
    run -0 bash -o pipefail -c 'dial9ctl events test | head -n 1'
    assert_equal "${#lines[@]}" 1
}

@test "a torn file yields its complete blocks, with a warning" {
    start_ticker
    attach
    let_switch
    dial9ctl pause test
    cp data/sessions/test/*.d9 early.d9
    dial9ctl resume test
    let_switch
    dial9ctl detach test
    head -c "$(($(wc -c <early.d9) + 5))" data/sessions/test/*.d9 >torn.d9

    dial9ctl events early.d9 --json >early.json
    dial9ctl events torn.d9 --json >torn.json 2>warning.txt
    assert [ -s early.json ]
    assert cmp early.json torn.json
    assert grep -Eiq 'torn|truncated|incomplete|ends in' warning.txt
}

@test "verify finds a damaged block" {
    take_snapshot
    dial9ctl verify trace.d9
    overwrite trace.d9 $(($(wc -c <trace.d9) / 2)) damage
    run -1 dial9ctl verify trace.d9
    assert_output --regexp 'checksum|damaged|corrupt'
}

@test "a file of a newer version is refused" {
    take_snapshot
    overwrite trace.d9 8 '\x63'
    refuses 1 'version 99.*(newer|upgrade)|newer.*99' dial9ctl report trace.d9
}

@test "a file that is not a trace is refused" {
    seq 1000 >numbers.d9
    for command in report events; do
        refuses 1 'numbers.d9.*not a .*trace' dial9ctl "$command" numbers.d9
    done
    refuses 1 'absent.d9' dial9ctl report ./absent.d9
}

@test "record needs no service, records a command from its start, and exits with its status" {
    stop_daemon
    run -7 dial9ctl record -o trace.d9 -- sh -c 'echo hello; sleep 0.1; exit 7'
    assert_line hello
    read_trace trace.d9
    check '
        ([report.threads[].name] | sort | equals(["sh", "sleep"])),
        each(1; recorded("switch_out") | select(.thread == "sleep" and .state == "sleeping");
             .stack | runs_through(["do_nanosleep_\\[k\\]", "__libc_start_main[^;]*"]))'
}

@test "record -p stops after --duration and leaves the process running" {
    stop_daemon
    start_ticker
    dial9ctl record -p "$WORKLOAD" --duration 300ms -o trace.d9
    refute has_exited "$WORKLOAD"
    read_trace trace.d9
    check 'each(2; recorded("switch_out") | select(calls("sleep_for")); .stack | runs_through(["run_tick;main"]))'
}

@test "Ctrl-C ends record with a whole file, and its private daemon too" {
    is_recording() {
        private=$(pgrep -x -P "$recorder" dial9d) && compgen -G 'dial9-record-*/data/sessions/*/*.d9'
    }
    stop_daemon
    start_ticker
    start recorder env TMPDIR="$SCRATCH" dial9ctl record -p "$WORKLOAD" -o trace.d9
    recorder=$STARTED_PID
    wait_until is_recording
    let_switch 100
    kill -INT -- "-$recorder"
    wait_until has_exited "$recorder"
    assert has_exited "$private"
    finish "$recorder"

    dial9ctl verify trace.d9
    read_trace trace.d9
    check 'count(recorded("switch_out")) | at_least(20)'
}

@test "record says so when the command does not exist" {
    run ! dial9ctl record -o trace.d9 -- ./absent
    assert_output --partial absent
}
