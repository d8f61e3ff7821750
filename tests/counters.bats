#!/usr/bin/env bats
# Counters, accept queues and marks, against /proc, the cgroup's own files and ss.

load lib/helpers
load lib/counters

has_readings() {
    (($(dial9ctl events test --type counter | grep -c rss_bytes) >= $1))
}

has_dropped() {
    counter_is test accept_drops '. > 0'
}

fills_queue() {
    attach
    wait_until counter_is test accept_queue '. == 0'
    knock 2
    wait_until counter_is test accept_queue '. == 2'
    check_output '[.findings[] | select(.kind == "accept_queue_full")] | equals([])' \
        dial9ctl report test --json
    knock 5
    wait_until has_dropped
    local depth backlog address
    read -r _ depth backlog address _ < <(nsenter --target "$WORKLOAD" --net \
        ss -Hltn "sport = $(listening_port)")
    wait_until counter_is test accept_queue ". == $depth"
    finish_session
    check '
        [recorded("counter") | select(.name == "accept_queue")] as $readings
        | ($readings | map(.pid) | unique | length | equals(2)),
          ($readings | map(.labels) | unique
           | equals([{$address, $backlog, inode: logged("listening").inode}])),
          ($readings | map(.value) | equals(sort), (max | equals($depth))),
          ([report.findings[] | select(.kind == "accept_queue_full")]
           | (length | equals(1)), (.[0].message | expect("the address"; contains($address))))' \
        --arg address "$address" --argjson depth "$depth" --argjson backlog "$backlog"
    run -0 dial9ctl report test
    assert_line --regexp "resources +$address +$depth +$backlog +[1-9]"
}

@test "a process's counters equal the kernel's" {
    start_workload resources consume
    attach
    wait_until has_readings 1
    run_workload
    freeze "$WORKLOAD"
    local stat cpu_ns
    read -ra stat <"/proc/$WORKLOAD/stat"
    cpu_ns=$(awk '{ sum += $1 } END { printf "%.0f", sum }' /proc/"$WORKLOAD"/task/*/schedstat)
    wait_until counter_is test cpu_ns ". == $cpu_ns"
    finish_session
    check '
        (report.counters | INDEX(.name)) as $counters
        | ($io | split("\n") | map(select(. != "") | split(": ") | {(.[0]): .[1] | tonumber}) | add) as $io
        | ($counters | map_values(.last) | del(.cpu_ns, .steal_ns, .throttled_ns, .throttled_periods)
           | equals({rss_bytes: ($pages * 4096), threads: 4, minor_faults: $minor, major_faults: $major,
                     read_bytes: $io.rchar, written_bytes: $io.wchar,
                     disk_read_bytes: $io.read_bytes, disk_written_bytes: $io.write_bytes})),
          ($counters.read_bytes.growth | equals(32 * 1048576)),
          ($counters.rss_bytes | .last - .first | near(32 * 1048576; 8 * 1048576)),
          ($counters.threads.first | equals(1))' \
        --rawfile io "/proc/$WORKLOAD/io" --argjson minor "${stat[9]}" --argjson major "${stat[11]}" \
        --argjson pages "$(cut -d ' ' -f 2 "/proc/$WORKLOAD/statm")"
    run -0 dial9ctl report test
    assert_line --regexp "^ +$WORKLOAD +resources .* \+[0-9.]+ MiB +4 .* 32(\.0)? MiB"
}

@test "an active process is read every 100 ms at most, and an idle one every second" {
    start_workload diary tick
    attach
    wait_until has_readings 5
    release_workload
    wait_until has_readings 20
    finish_session
    check '
        [recorded("counter") | select(.name == "rss_bytes").time_ns] as $times
        | [range(1; $times | length) | $times[.] - $times[. - 1]] as $pauses
        | ($pauses[:4] | max | at_least(9e8)),
          ($pauses[-10:] | (add / 10 | at_least(8e7)), (min | between(0; 5e8)))'
}

@test "throttling is that of the cgroup with the quota, though the process is in one below it" {
    start_workload resources consume
    limit_cpu "$WORKLOAD"
    mkdir "$CGROUP/inner"
    defer rmdir "$CGROUP/inner"
    echo "$WORKLOAD" >"$CGROUP/inner/cgroup.procs"
    attach
    release_workload
    wait_until counter_is test throttled_periods '. >= 3'
    freeze "$WORKLOAD"
    wait_until throttling_agrees
    finish_session
    check 'each(2; report.counters[] | select(.name | startswith("throttled")); .labels | equals({$cgroup}))' \
        --arg cgroup "$CGROUP_NAME"
    run -0 dial9ctl report test
    assert_line --regexp "resources +$CGROUP_NAME +[0-9.]+ m?s +[1-9]"
}

throttling_agrees() {
    counter_is test throttled_periods ". == $(awk '/^nr_throttled/ { print $2 }' "$CGROUP/cpu.stat")" &&
        counter_is test throttled_ns ". == $(awk '/^throttled_time/ { print $2 }
            /^throttled_usec/ { print $2 "000" }' "$CGROUP/cpu.stat")"
}

@test "a listener that never accepts shows its queue filling, and no other process's" {
    start stranger resources deaf
    start_workload resources deaf
    fills_queue
}

@test "so does one in a network namespace, which the daemon lets go of afterwards" {
    start_isolated deaf
    local sockets
    sockets=$(count_descriptors "$DAEMON" 'socket:*')
    fills_queue
    assert_equal "$(readlink "/proc/$DAEMON/ns/net")" "$(readlink /proc/self/ns/net)"
    wait_until has_sockets "$sockets"
}

has_sockets() {
    (($(count_descriptors "$DAEMON" 'socket:*') <= $1))
}

@test "an IPv6 listener is found that opens later, behind many descriptors" {
    start_isolated late
    attach
    wait_until has_readings 1
    run_workload
    wait_until counter_is test accept_queue '. == 0'
    check_output '.counters[] | select(.name == "accept_queue").labels.address
                  | equals("[::1]:\(logged("listening").port)")' dial9ctl report test --json
}

@test "there are no readings with --no-counters or in a pause, and they go on after a restart" {
    start_ticker
    attach
    dial9ctl attach "$WORKLOAD" --session bare --no-counters
    wait_until has_readings 1
    dial9ctl pause test
    local readings
    readings=$(dial9ctl events test --type counter | grep -c rss_bytes)
    let_switch 300
    refute has_readings $((readings + 1))
    dial9ctl resume test
    stop_daemon
    start_daemon
    readings=$(dial9ctl events test --type counter | grep -c rss_bytes)
    wait_until has_readings $((readings + 2))
    run -0 dial9ctl events bare --type counter
    assert_output ''
}

@test "a mark stands at its moment in its own session, and stays text" {
    start_ticker
    attach
    dial9ctl attach "$WORKLOAD" --session other
    local before after
    before=$(dial9ctl report test --json | jq .end_ns)
    dial9ctl mark test $'deploy \e[2J' version=7.2 'query=a=b' --json >mark.json
    finish_session
    after=$(jq .end_ns report.json)
    check '
        {name: "deploy \u001b[2J", args: {version: "7.2", query: "a=b"}, time_ns: $mark[0].time_ns} as $wanted
        | ([recorded("mark"), report.marks[] | {name, args, time_ns}] | equals([$wanted, $wanted])),
          ($wanted.time_ns | between($before; $after))' \
        --slurpfile mark mark.json --argjson before "$before" --argjson after "$after"
    run -0 dial9ctl report test
    assert_line --partial 'deploy \x1b[2J {"version":"7.2","query":"a=b"}'
    run -0 dial9ctl events other --type mark
    assert_output ''

    refuses 1 'has ended' dial9ctl mark test late
    refuses 1 'no session named' dial9ctl mark absent text
    refuses 2 'needs some text' dial9ctl mark other ''
    refuses 2 "daemon's own" dial9ctl mark other 'dial9d: probes off'
    refuses 2 'not KEY=VALUE' dial9ctl mark other two words
    refuses 1 '1024 bytes' dial9ctl mark other "$(printf %1025s x)"
    refuses 1 '1024 bytes' dial9ctl mark other text "key=$(printf %1025s x)"
}

@test "a pause is a gap in spite of marks, and in a window or a snapshot that starts within it" {
    start_ticker
    attach
    dial9ctl pause test
    dial9ctl mark test paused
    let_switch 700
    dial9ctl mark test 'still paused' --json >mark.json
    let_switch
    dial9ctl resume test
    let_switch
    finish_session
    local marked_ns end_ns source
    marked_ns=$(jq .time_ns mark.json)
    end_ns=$(jq '.gaps[0] | .start_ns + .duration_ns' report.json)
    assert [ "$end_ns" -gt "$marked_ns" ]

    dial9ctl snapshot test --since "$marked_ns" -o window.d9
    for source in test window.d9; do
        check_output ".gaps | map([.reason, .start_ns, .start_ns + .duration_ns])
                      | equals([[\"paused\", $marked_ns, $end_ns]])" \
            dial9ctl report "$source" --since "$marked_ns" --json
    done
}
