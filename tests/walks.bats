#!/usr/bin/env bats
# Call chains that are hard to walk come out exact, or keep their leaf end and are marked cut.

load lib/helpers
load lib/names

# check_chains PROGRAM: `check`, with words for the whole of a user stack.
check_chains() {
    check '
        def chain: .stack | map(select(is_kernel | not)) | join(";");
        def is_chain($pattern): chain
            | expect($pattern; test("^(\($pattern));main;[^;]+;__libc_start_main;_start$"));
        def naps: "clock_nanosleep;nanosleep;sleep_for;nap";
        def is_cut($pattern): chain | expect("\($pattern), cut"; test("^\($pattern);\\[cut\\]$"));
        '"$1"
}

# Each stack that `walks spin` can have. The PLT has no symbols, and the vDSO few.
SPINS='[
    "save_registers;run_spin",
    "walks\\+0x[0-9a-f]+;(call_library|read_clock);run_spin",
    "pthread_testcancel;call_library;run_spin",
    "([^;]+;)+clock_gettime;read_clock;run_spin",
    "leaf;realign;run_spin",
    "realign;run_spin"
]'

has_sampled_each_spin() {
    dial9ctl export "$1" --format folded --kind cpu | jq -Rne --argjson spins "$SPINS" '
        [inputs | split(" ")[0] | split(";") | reverse | join(";")] as $seen
        | all($spins[]; . as $spin | any($seen[]; test("^\($spin);")))' >/dev/null
}

samples_are_exact() {
    local session=run$((++RUNS))
    start_workload "$1" spin
    dial9ctl attach "$WORKLOAD" --session "$session" --freq 999 >/dev/null
    release_workload
    wait_until has_sampled_each_spin "$session"
    finish_session "$session"
    stop "$WORKLOAD" KILL || true
    check_chains '
        (report.stacks.cut | equals(0)),
        each(6; [recorded("sample") | select(calls("run_spin"))] | unique_by(.stack)[];
             is_chain('"$SPINS"' + ["(call_library;|([^;]+;)?read_clock;)?run_spin"] | join("|")))'
}

build_walks() {
    gcc -D_GNU_SOURCE -I"$REPOSITORY" -O2 -g -fno-optimize-sibling-calls -o walks "$@" \
        "$REPOSITORY"/tests/workloads/{walks,common/workload}.c
}

@test "samples in a leaf, a prologue, the PLT, the vDSO and a realigned frame have the whole chain" {
    samples_are_exact walks
}

@test "so they have with only .debug_frame" {
    build_walks -fno-asynchronous-unwind-tables
    readelf -SW walks | grep -q '\.debug_frame'
    samples_are_exact ./walks
}

@test "so they have without .eh_frame_hdr" {
    build_walks -Wl,--no-eh-frame-hdr
    refute grep -q GNU_EH_FRAME <(readelf -lW walks)
    samples_are_exact ./walks
}

@test "samples in the vDSO under Go have the goroutine's callers" {
    (cd "$SOURCES/go" && GOCACHE=$BUILD/go-cache go build -buildvcs=false -o "$SCRATCH/clock" ./clock)
    start_workload ./clock
    attach --freq 999
    wait_until session_is test '.events >= 1000'
    dial9ctl detach test >/dev/null
    read_frames test
    check '[recorded("sample") | select(.frames[0].module == "[vdso]" and calls("time.now")).stack]
           | (map(select(is_whole)) | each(20; .[]; runs_through(["time.now;time.Now;main.readClock",
                                                                  "runtime.goexit"]))),
             (count(.[] | select(is_whole)) / length | at_least(0.995))'
}

@test "waits under a realigned frame of any size have the whole chain" {
    record_scenario walks realigned
    check_chains 'each(30; recorded("switch_out") | select(.state == "sleeping" and calls("nap"));
                       is_chain("\(naps);realign;run_realigned")), (report.stacks.cut | equals(0))'
}

@test "nested signal handlers lead to main, whichever of them is on an alternate stack" {
    record_scenario walks signals
    check_chains '
        def raised: "([^;]+;){2,4}raise";
        each(3; logged("signals"); [sleeps_in]
             | each(10; .[]; is_chain("\(naps);(inner_handler;\(raised);)?outer_handler;\(raised);"
                                      + "take_signals;run_signals")),
               (count(.[] | select(calls("inner_handler"))) | between(5; 10)))'
}

@test "a parent that waits in vfork leads to main, and so does its child" {
    record_scenario walks vfork
    check_chains '
        each(3; recorded("switch_out"; workload_pid) | select(.state != "runnable" and calls("vfork"));
             is_chain("vfork;run_vfork")),
        each(3; recorded("switch_out") | select(.pid != workload_pid and .state == "sleeping");
             is_chain("clock_nanosleep;nanosleep;sleep_for;run_vfork"))'
}

@test "deep stacks are exact up to 1,024 frames, and past that keep the leaf end" {
    record_scenario walks depths
    check_chains '
        each(4; logged("descent") | select(.depth <= 1000); .depth as $depth
             | each(5; sleeps_in; is_chain("\(naps);(descend;){\($depth)}run_depths"))),
        each(5; logged("descent") | select(.depth == 5000) | sleeps_in;
             is_cut("\(naps)(;descend){1000,1020}")),
        (report.stack_problems | map(select(.kind == "cut").reason) | unique | equals(["too_deep"]))'
}

@test "a frame of 1 MiB is passed if 64 KiB of it are in use, and cuts the stack if all is" {
    record_scenario walks large-frames
    check_chains '
        each(2; logged("frame") | select(.touched_kib <= 64);
             each(5; sleeps_in; is_chain("\(naps);large_frame;run_large_frames"))),
        each(5; logged("frame") | select(.touched_kib == 1024) | sleeps_in;
             is_cut("\(naps);large_frame"))'
}

@test "a read into a large untouched buffer has the callers beyond it, and is recognised" {
    start_workload walks reads
    attach --freq 0 --no-children
    release_workload
    wait_until status_is '.daemon.recognition.user | .hits > 200 and .hits > .misses'
    freeze "$WORKLOAD"
    finish_session
    check_chains '
        ("first_reader", "second_reader") as $reader
        | each(20; limit(100; logged($reader)) | sleeps_in;
               is_chain("read;read_into_buffer;\($reader);run_reads"))'
}

@test "each of 100,000 stacks at one ip and depth is the true one, also once the tables are full" {
    start_workload walks paths
    attach --freq 0
    run_workload
    dial9ctl status --json >status.json
    dial9ctl detach test >/dev/null

    # jq would take a minute over these.
    dial9ctl events test --type switch_out --json | awk -F '"time_ns":|"path":' '
        NR == FNR { if (/"turn"/) { starts[++turns] = $2 + 0; paths[turns] = $3 + 0 }; next }
        !/"sleeping".*"sleep_for"/ { next }
        {
            while (turn < turns && starts[turn + 1] <= $2 + 0) turn++
            bits = split($2, calls, /"via_/) - 1
            for (path = i = 0; i < bits; i++) path = 2 * path + substr(calls[i + 2], 1, 1)
            if (!/_\[k\]/) sub(/,"\[cut\]"/, "") # a full ring refused the kernel half
            if (bits != 17 || path != paths[turn] || !/"run_paths","main",.*"_start"\]/) wrong++
            else if (!seen[path]++) { distinct++; late += path >= 90000 }
        }
        END { printf "{\"wrong\":%d,\"distinct\":%d,\"late\":%d}", wrong, distinct, late }
    ' workload.out - >tally.json
    check 'input as $tally | input.daemon.recognition.user.signatures as $signatures | $tally
           | (.wrong | equals(0)), (.late | at_least(1000)),
             (.distinct | at_least(20000), at_least(2 * $signatures))' tally.json status.json
}
