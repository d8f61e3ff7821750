# shellcheck disable=SC2016
# What the tests of names and of targets' files share.

SOURCES=$REPOSITORY/tests/workloads/names
CHAIN='["nanosleep", "inner_call", "inlined_call", "hidden_call", "outer_call", "main"]'

# build_chain OUTPUT [OPTION]...
build_chain() {
    "${COMPILER:-gcc}" -O2 -g -pthread -o "$@" "$SOURCES/chain.c"
}

read_frames() {
    dial9ctl events "$1" --json --frames >events.json
    dial9ctl report "$1" --json >report.json
}

# Records WORKLOAD for a few of its waits, in a new session, and ends it.
record_waits() {
    local session=run$((++RUNS))
    dial9ctl attach "$WORKLOAD" --session "$session" >/dev/null
    let_switch "${1:-20}"
    dial9ctl detach "$session" >/dev/null
    read_frames "$session"
    stop "$WORKLOAD" KILL || true
}

record_program() {
    echo "Recording $*"
    start_workload "$@"
    record_waits
}

# waits_through PATTERNS: some waits are whole, with these frames next to each other.
waits_through() {
    check 'count(recorded("switch_out").stack | select(is_whole)
                 | select(join(";") | test("(^|;)" + ($chain | join(";")) + "(;|$)"))) as $count
           | [recorded("switch_out").stack] | unique
           | expect("waits through \($chain)"; $count > 0)' --argjson chain "$1"
}

warns_that() {
    check 'report.stack_problems | expect($text; any(.detail // "" | contains($text)))' --arg text "$1"
}

all_waits_are_whole() {
    check 'each(5; recorded("switch_out") | select(.state == "sleeping").stack;
                expect("a whole stack"; is_whole))'
}

has_the_chain() {
    waits_through "$CHAIN"
    all_waits_are_whole
}

# record_script SCRIPT [ATTACH OPTION]...: records all that a shell starts, and reads it afterwards.
record_script() {
    start_workload bash -c 'echo "{\"event\":\"ready\"}"; kill -STOP $$; '"$1"
    wait_until threads_are "$WORKLOAD" T
    attach "${@:2}"
    kill -CONT "$WORKLOAD"
    finish "$WORKLOAD"
    wait_until grep -q 'session test has ended' daemon.err
    read_frames test
}
