#!/usr/bin/env bats
# The daemon is not held up by its targets' filesystems, and does not hold them up.
# shellcheck disable=SC2016

load lib/helpers
load lib/names

teardown() {
    [[ -z ${SERVER:-} ]] || kill -CONT "$SERVER"
    close_test
}

# Shows the directory `served` at `remote`.
start_server() {
    mkdir -p served remote
    start server fuse_server served remote
    SERVER=$STARTED_PID
    defer umount --quiet --lazy "$SCRATCH/remote"
    wait_until has_logged ready server
}

# start_remote COMMAND...: sets REMOTE, once it has touched all the code that it will run.
start_remote() {
    start remote "$@"
    REMOTE=$STARTED_PID
    wait_until has_logged ready remote
    WORKLOAD=$REMOTE let_switch
}

start_remote_chain() {
    start_server
    build_chain served/chain
    start_remote remote/chain
}

attach_remote() {
    dial9ctl attach "$REMOTE" --session afar "$@" >/dev/null
}

# Its program is new to the daemon, so the worker has to read it while the server is stopped.
another_stall_is_explained() {
    threads_are "$SERVER" T
    DIAL9_TIMEOUT=1s dial9ctl status >/dev/null
    record_scenario stalls sleep
    check_output '.stalls[0] | (.stack | runs_through(["cache_get", "serve"])),
        (first(.chain[] | select(.is_cause)).tid | equals(logged("culprit").tid))' \
        dial9ctl why test --json
    check 'report | (.lost_events | equals(0)),
        ([.stack_problems[] | select(.detail)] | equals([]))'
    stop "$WORKLOAD" KILL || true
    threads_are "$SERVER" T
}

remote_calls() {
    dial9ctl events afar --json | jq -se --arg name "$1" 'any(.[].stack[]?; . == $name)' >/dev/null
}

remote_report_says() {
    dial9ctl report afar --json |
        satisfies '.stack_problems | any(.detail // "" | contains($text))' --arg text "$1"
}

only_the_remote_file_waits() {
    another_stall_is_explained
    remote_calls nanosleep
    remote_report_says 'does not answer'
    kill -CONT "$SERVER"
    wait_until remote_calls inlined_call
}

@test "a target whose FUSE server has stopped can be attached, and is named once that resumes" {
    start_remote_chain
    freeze "$SERVER"
    attach_remote
    only_the_remote_file_waits
}

stop_at() {
    start_remote_chain
    touch "stop-at-$1"
    attach_remote
    wait_until threads_are "$SERVER" T
}

@test "a server that stops in the middle of a read costs only its own file's names" {
    stop_at read
    only_the_remote_file_waits
}

@test "so does one that stops in the middle of a close" {
    stop_at flush
    another_stall_is_explained
}

@test "one that stops under a target that is recorded already holds nothing up" {
    start_remote_chain
    attach_remote --span inner_call
    wait_until remote_calls inlined_call
    freeze "$SERVER"
    # The next worker starts while the daemon has the probed file open.
    # shellcheck disable=SC2046
    kill -KILL $(pgrep -P "$DAEMON")
    another_stall_is_explained
    kill -KILL "$REMOTE"
    wait_until grep -q 'session afar has ended' daemon.err
    DIAL9_TIMEOUT=1s dial9ctl status >/dev/null
}

@test "a debug file behind a stopped server is done without" {
    start_server
    mkdir app
    build_chain app/chain -rdynamic
    objcopy --only-keep-debug app/chain served/chain.debug
    objcopy --strip-all --add-gnu-debuglink=served/chain.debug app/chain
    ln -s ../remote app/.debug
    start_remote app/chain
    touch stop-at-lookup
    attach_remote
    another_stall_is_explained
    remote_calls outer_call
    remote_report_says 'debug file does not answer'
}

@test "a perf map behind a server is read, and done without while that is stopped" {
    start_server
    cp "$BUILD/tests/workloads/jit" .
    start remote unshare --mount sh -c 'mount --bind remote /tmp && exec ./jit plain'
    REMOTE=$STARTED_PID
    wait_until has_logged ready remote
    kill -USR1 "$REMOTE"
    local address map=served/perf-$REMOTE.map
    address=$(jq -r '.address // empty' remote.out)
    echo "$address 8 before" >"$map"
    attach_remote
    wait_until remote_calls before
    freeze "$SERVER"
    echo "$address 8 after" >>"$map"
    another_stall_is_explained
    remote_report_says 'perf map does not answer'
    kill -CONT "$SERVER"
    wait_until remote_calls after
}

unmounts_within_a_second() {
    local deadline_us=$((${EPOCHREALTIME/./} + 1000000))
    while ((${EPOCHREALTIME/./} < deadline_us)); do
        ! umount volume 2>/dev/null || return 0
        sleep 0.02
    done
    umount volume
}

@test "a volume can be unmounted within a second of its program's exit" {
    start idler sleep 600
    dial9ctl attach "$STARTED_PID" --session other
    mount_tmpfs volume 8M
    build_chain volume/chain
    objcopy --only-keep-debug volume/chain volume/chain.debug
    objcopy --strip-all --add-gnu-debuglink=volume/chain.debug volume/chain
    start_workload volume/chain
    attach
    let_switch
    stop "$WORKLOAD" KILL || true
    unmounts_within_a_second
    read_frames test
    has_the_chain
}

@test "and of its library's unloading" {
    mount_tmpfs volume 8M
    gcc -O2 -g -shared -fPIC -DNAME=in_first -o volume/first.so "$SOURCES/plugin.c"
    ln -s volume/first.so .
    start_workload mappings unload
    attach
    run_workload
    unmounts_within_a_second
    finish_session
    check 'each(5; recorded("switch_out") | select(calls("nap")).stack; runs_through(["in_first"]))'
}

# After the touch, the program waits in a new place, and in a library that has not run before.
keeps_names_when_touched() {
    gcc -D_GNU_SOURCE -I"$REPOSITORY" -O2 -fno-optimize-sibling-calls "$1" -o mappings \
        "$REPOSITORY"/tests/workloads/{mappings,common/workload}.c
    gcc -O2 -shared -fPIC -DNAME=in_first "$1" -o first.so "$SOURCES/plugin.c"
    start_workload ./mappings two-places
    attach
    release_workload
    wait_until has_logged phase
    dial9ctl events test >/dev/null
    touch mappings first.so
    run_workload
    finish_session
    check 'last(logged("phase")) as $phase | each(5; $phase | sleeps_in.stack;
        runs_through(["nap;in_first;enter;call_plugin;run_two_places"]))'
}

@test "touch takes no names from a running program or its library" {
    keeps_names_when_touched -Wl,--build-id
}

@test "nor from those without a build id" {
    keeps_names_when_touched -Wl,--build-id=none
}
