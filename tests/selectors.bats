#!/usr/bin/env bats
# Settings that could be taken two ways: repeated and listed selectors, and M after a duration.

load lib/helpers

NO_BREAK=$'\xc2\xa0'

setup() {
    open_test
    UNIQUE=d9-${SCRATCH##*.}
}

@test "every repeated or listed name is recorded, in the config and on the command line" {
    local pids=()
    for letter in a b c d; do
        cp "$BUILD/tests/workloads/diary" "$UNIQUE$letter"
        start_workload "./$UNIQUE$letter" tick
        pids+=("$WORKLOAD")
    done
    printf '%s\n' '[session repeated]' "name = ${UNIQUE}a" "name = ${UNIQUE}b" "name = ${UNIQUE}c" \
        '[session listed]' "name$NO_BREAK=$NO_BREAK${UNIQUE}a,$NO_BREAK${UNIQUE}[b,c]," >dial9d.conf
    start_daemon
    dial9ctl attach --session typed --name "${UNIQUE}a,${UNIQUE}b" --name "${UNIQUE}c"
    stop_daemon
    start_daemon
    session_is typed ".options.name == \"${UNIQUE}a, ${UNIQUE}b, ${UNIQUE}c\" and .processes == 3"
    for session in repeated listed typed; do
        read_trace "$session"
        # shellcheck disable=SC2016
        check '[report.threads[].pid] | unique | equals($ARGS.positional | sort)' --jsonargs "${pids[@]:0:3}"
    done
}

@test "a comma inside a cgroup's path is part of it, and a list of nothing is refused" {
    start_daemon
    dial9ctl attach --session paths --cgroup "/sys/fs/cgroup/cpu,cpuacct/$UNIQUE,/$UNIQUE"
    session_is paths ".options.cgroup == \"/sys/fs/cgroup/cpu,cpuacct/$UNIQUE, /$UNIQUE\""
    refuses 2 'not empty' dial9ctl attach --name ' , '
    refuses 2 'commas between several' dial9ctl attach --unit "$UNIQUE-a $UNIQUE-b"
    refuses 2 'hex digits' dial9ctl attach --container "3f4e5d,$UNIQUE"
}

@test "M after a duration is refused, since it may mean months" {
    for value in 3M '3 M' 0.5M; do
        configure "digest-age = $value"
        refuses 1 'conf:2: bad digest-age: .*minutes or months' dial9d --check-config --config dial9d.conf
    done
    refuses 2 'minutes or months' dial9ctl attach 1 --duration 1M
    configure 'digest-age = 90D' 'max-age = 3MIN' 'segment-time = 500MS' 'max-disk = 64M'
    dial9d --check-config --config dial9d.conf
}
