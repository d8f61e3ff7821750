#!/usr/bin/env bats
# A frame has the name of the code that lay at its address at the time, or no name.
# shellcheck disable=SC2016

load lib/helpers
load lib/names

setup() {
    open_test
    start_daemon
    for name in first second; do
        gcc -O2 -g -shared -fPIC -Wl,--entry=enter -DNAME="in_$name" -o "$name.so" "$SOURCES/plugin.c"
    done
}

# check_phases PROGRAM: `check`, where `waits` are the sleeps of all phases as {name, stack}.
check_phases() {
    check '
        def waits: [logged("phase")] as $phases | ($phases | map(.start_ns)) as $starts
            | recorded("switch_out") | select(.state == "sleeping") | .time_ns as $time
            | $phases[$starts | bsearch($time) | if . < 0 then -2 - . else . end] as $phase
            | select(.tid == $phase.tid) | during($phase) | {name: $phase.name, time_ns, stack};
        def is_named: .name as $name | .stack | runs_through(["sleep_for;nap;in_\($name)"]);
        def is_missing: .stack // [] | all(is_kernel or startswith("["));
        def share_one_address: [logged("phase").address] | unique | length | equals(1);
        '"$1"
}

# Without randomisation the two have the same stacks, word for word.
record_exec() {
    gcc -D_GNU_SOURCE -I"$REPOSITORY" -O2 -no-pie -fno-optimize-sibling-calls -o first \
        "$REPOSITORY"/tests/workloads/{mappings,common/workload}.c
    objcopy --redefine-sym in_first=in_second first second
    start_workload setarch --addr-no-randomize ./first "$1"
    attach
    run_workload
    finish_session
    check_phases 'share_one_address, (("first", "second") as $name
                                      | each(50; waits | select(.name == $name); is_named))'
}

@test "a program that execs another at the same addresses has its own names on each side" {
    record_exec exec
}

@test "so has one that execs from a thread other than the main one" {
    record_exec exec-from-thread
    check 'first(logged("phase")) | expect("another thread"; .tid != .pid)'
}

# Most waits in each library are named, and the rest are counted.
names_follow_the_phases() {
    check_phases 'share_one_address, ([waits]
        | (("first", "second") as $name
           | each(50; .[] | select(.name == $name and (is_missing | not)); is_named)),
          (count(.[] | select(is_missing)) | between(0; report.stacks.missing)),
          (count(.[] | select(is_missing)) / length | between(0; 0.5)))'
}

@test "names follow libraries that take turns at one address, for 500 ms each" {
    record_scenario mappings slow-phases
    names_follow_the_phases
}

@test "and for 5 ms each" {
    record_scenario mappings fast-phases
    names_follow_the_phases
}

daemon_bytes_read() {
    awk '/^rchar/ { print $2 }' "/proc/$DAEMON/io"
}

@test "among 50,000 mappings, 1,000 of them code, stacks are whole and the maps are not read again" {
    start_workload mappings crowd
    attach
    dial9ctl events test >/dev/null
    before=$(daemon_bytes_read)
    run_workload
    dial9ctl detach test >/dev/null
    bytes_read=$(($(daemon_bytes_read) - before))
    read_trace test

    cat "/proc/$WORKLOAD/maps" >maps
    (($(wc -l <maps) >= 50000 && $(grep -c ' r-xp ' maps) >= 1000))
    check_phases 'each(900; waits; is_named)'
    assert [ "$bytes_read" -lt $(($(wc -c <maps) / 2)) ]
}

daemon_cpu_ns() {
    dial9ctl events test --type mark >/dev/null
    cut -d ' ' -f 1 "/proc/$DAEMON/schedstat"
}

@test "ten times the mappings cost the daemon about ten times the CPU" {
    start_workload mappings churn
    attach
    local before between after
    before=$(daemon_cpu_ns)
    release_workload
    wait_until has_logged churned
    between=$(daemon_cpu_ns)
    run_workload
    after=$(daemon_cpu_ns)
    assert [ $((after - between)) -lt $((15 * (between - before))) ]
}

children_have_mapped() {
    (($(grep -c '"mapped"' workload.out) == 100))
}

@test "100 children that add to their parent's 10,000 mappings share them in the daemon" {
    start_workload mappings forks
    attach
    run_workload
    wait_until children_have_mapped
    dial9ctl events test --type mark
    [[ -n ${SANITIZED:-} ]] || status_is '.daemon.cost.heap_bytes | . > 0 and . < 24e6'
}

# is_named_after_the_move FUNCTION
is_named_after_the_move() {
    dial9ctl events test --since "$(jq 'select(.event == "moved").time_ns' workload.out)" --json |
        jq -se --arg name "$1" 'map(select(any(.stack[]?; . == $name))) | length >= 50' >/dev/null
}

# follows_the_move SCENARIO FUNCTION
follows_the_move() {
    start_workload mappings "$1"
    attach
    release_workload
    wait_until has_logged moved
    wait_until is_named_after_the_move "$2"
    freeze "$WORKLOAD"
    finish_session
    check_phases '[waits] | (first, last | is_named), each(50; .[] | select(is_missing | not);
        if .stack | is_whole then is_named else .stack[-3:] | equals(["sleep_for", "nap", "[cut]"]) end)'
}

@test "code that mremap has moved cuts stacks until it is found again" {
    follows_the_move move in_first
}

@test "and never takes the names of code that it was moved over" {
    follows_the_move move-over in_second
}

# The plugin's frames have their own names or none, and any callers are the true ones.
frames_are_right_or_unnamed() {
    check_phases '
        def unnamed: "first\\.so\\+0x[0-9a-f]+";
        each(5; waits | select(is_missing | not).stack | join(";"); expect("true frames"; test(
            ";nap;(in_first|\(unnamed));(\\[cut\\]$|(enter|\(unnamed));(\\[cut\\]$|call_plugin;run_visits;main;))")))'
}

# spoil FILE OFFSET SIZE
spoil() {
    head -c "$3" /dev/zero | tr '\0' '\377' |
        dd of="$1" bs=4096 seek="$2" oflag=seek_bytes conv=notrunc status=none
}

@test "a binary with a corrupt part has right frames or unnamed ones" {
    cp first.so sound.so
    readelf -SW sound.so | sed 's/.*\] //' |
        awk '/^\.(eh_frame|symtab|dynsym|debug_(info|abbrev|line) |note|shstrtab)/ { print "0x" $4, "0x" $5 }' >parts
    # The program headers, their count, and the section headers.
    printf '%s\n' '64 224' '56 2' "$(($(wc -c <sound.so) - 1024)) 1024" >>parts
    (($(wc -l <parts) >= 10))
    start_workload mappings visits
    attach
    release_workload
    while read -r offset size; do
        cp sound.so spoilt.so
        spoil spoilt.so $((offset)) $((size))
        mv spoilt.so first.so
        let_switch 30
    done <parts
    freeze "$WORKLOAD"
    finish_session
    frames_are_right_or_unnamed
}

@test "so has one that is truncated and written again while it is read" {
    cp first.so sound.so
    start_workload mappings visits
    attach
    release_workload
    # The first two pages hold the code, which the workload could not do without.
    for size in $(seq 8192 256 "$(wc -c <sound.so)"); do
        truncate --size "$size" first.so
        dd if=sound.so of=first.so bs=1024 skip=8 seek=8 conv=notrunc status=none
    done
    let_switch 100
    freeze "$WORKLOAD"
    finish_session
    frames_are_right_or_unnamed
    check_phases 'last(waits | select(is_missing | not)) | is_named'
}
