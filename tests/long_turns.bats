#!/usr/bin/env bats
# Long turns and saturated loops reach the viewer, the exports and the fleet. One recording is shared.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/helpers
load lib/clickhouse

has_saturated() {
    dial9ctl report busy --json | satisfies 'any(.findings[]; .kind == "saturated" and .longest_ns > 1e9)'
}

setup_file() {
    require_root
    open_scratch
    start_daemon
    start_workload requests spike
    attach
    run_workload
    dial9ctl detach test >/dev/null
    cp workload.out spike.log

    start_workload requests saturate
    # The client must be prompt, however busy the machine is.
    chrt --fifo --pid 1 "$WORKLOAD"
    dial9ctl attach "$WORKLOAD" --session busy >/dev/null
    release_workload
    wait_until has_saturated
    dial9ctl detach busy >/dev/null
    stop "$WORKLOAD" KILL || true
    stop_daemon
    start_clickhouse "$SCRATCH/clickhouse"
    export RECORDED=$SCRATCH
}

teardown_file() {
    [[ -z ${CLICKHOUSE_HOME:-} ]] || stop_clickhouse
    close_scratch
}

setup() {
    open_test
    export TZ=UTC
    cp -r "$RECORDED"/data/sessions/{test,busy} .
    cp "$RECORDED/spike.log" workload.out
    dial9ctl why ./test --json | jq '.stalls[0]' >turn.json
    check 'input | logged("spike") as $spike | (.state | equals("turn")), (.tid | equals($spike.tid)),
        (.duration_ns | near($spike.time_ns - $spike.start_ns; 50e6))' turn.json
}

# check_turn PROGRAM COMMAND...: on what the command prints, with the long turn of `why` as $turn.
check_turn() {
    "${@:2}" >output.json || return
    check 'input as $turn | input | '"$1" turn.json output.json
}

# click_on SOURCE STALL_FILE: the middle of that stall, in the row of long turns.
click_on() {
    dial9ctl report "$1" --json >report.json
    dial9ctl view "$1" -o page.html
    node "$BATS_TEST_DIRNAME/viewer/read_stall.mjs" page.html report.json "$(jq .tid "$2")" \
        "$(jq '.start_ns + .duration_ns / 2' "$2")"
}

# read_export FORMAT SOURCE [OPTION]...
read_export() {
    dial9ctl export "${@:2}" -o "export.$1" || return
    python3 "$BATS_TEST_DIRNAME/lib/read_export.py" "$1" "export.$1"
}

ship() {
    dial9ctl ship --config /dev/null --data-dir "$RECORDED/data" --state-dir "$1" --once \
        --clickhouse "$DIAL9_CLICKHOUSE"
}

@test "the viewer draws a long turn, lists it, and on a click gives its cause" {
    check_turn '([.title, .duration_ns, .stack] | equals(["Long turn", $turn.duration_ns, $turn.stack])),
        (.cause | expect("the cause"; test("^Cause: for .* server\\["))), (.facts | has("Usual turn")),
        (.colours | expect("purple"; any(. == "91,42,157,255"))),
        (.listed[0] | expect("the turn"; startswith("long turn, mostly ")))' click_on ./test turn.json
}

@test "the viewer has the long turn of a digest too" {
    rm test/*.d9
    check_turn '([.title, .duration_ns, .stack] | equals(["Long turn", $turn.duration_ns, $turn.stack])),
        (.cause | expect("no cause"; contains("only a digest")))' click_on ./test turn.json
}

@test "the viewer and the exports show a saturated loop as saturated" {
    dial9ctl why ./busy --top 1000 --each --json |
        jq '[.stalls[] | select(.state == "saturated")] | max_by(.duration_ns)' >turn.json
    check_turn '.listed | expect("it in the list"; any(startswith("saturated")))' click_on ./busy turn.json
    check_turn 'any(.turns[]; [.kind, .time_ns, .duration_ns] == ["saturated", $turn.start_ns, $turn.duration_ns])' \
        read_export ctf ./busy
    check_turn 'any(.turns[]; (.[1] | startswith("Saturated")) and .[2] == $turn.start_ns)' \
        read_export perfetto ./busy
}

@test "each export of events has the long turn, within its window and its threads" {
    local same='max_by(.duration_ns) | [.kind, .tid, .time_ns, .duration_ns, .usual_ns, .stack]
        | equals(["turn", $turn.tid, $turn.start_ns, $turn.duration_ns, $turn.usual_ns, $turn.stack])'
    check_turn '.turns | map(.stack |= split(" < ")) | '"$same" read_export ctf ./test
    check_turn ".RecorderTurn | $same" read_export dial9 ./test
    check_turn '.turns | max_by(.[3] - .[2]) | (.[1] | startswith("Long turn, mostly ")), (del(.[1])
        | equals([$turn.tid, $turn.start_ns, $turn.start_ns + $turn.duration_ns, {usual_ns: $turn.usual_ns}]))' \
        read_export perfetto ./test

    check_turn '.turns[0] | [.time_ns, .duration_ns] | equals([$turn.start_ns + 1e8, $turn.duration_ns - 1e8])' \
        read_export ctf ./test --since "$(jq '.start_ns + 1e8' turn.json)"
    check_turn 'all(.turns[]; .tid != $turn.tid)' read_export ctf ./test --tid "$(jq .pid turn.json)"
}

@test "the fleet lists a long turn with its usual length, above a longer saturated stretch" {
    DATABASE=default start_shards
    DATABASE=turns
    init_cluster
    ship state
    check_turn '.stalls | (map(select(.service == "busy" and .state == "saturated")) | max_by(.duration_ns)) as $busy
        | (.[] | select(.start_ns == $turn.start_ns)) as $mine
        | ($mine | [.state, .duration_ns, .usual_ns, .stack]
            | equals(["turn", $turn.duration_ns, $turn.usual_ns, $turn.stack])),
          ($busy.duration_ns | at_least(1e9))' dial9ctl fleet stalls --top 100 --json
    # On a busy machine the loop may truly have waited longer for a CPU than the turn took.
    sql 'ALTER TABLE digests_local DROP COLUMN stall_lost_ns' 1
    sql 'ALTER TABLE digests_local DROP COLUMN stall_lost_ns' 2
    init_cluster
    check_turn '.stalls | map(.state) | index("turn") < index("saturated")' \
        dial9ctl fleet stalls --top 100 --json
    check_turn '[.findings[] | [.service, .kind]] | contains([["test", "long_turn"], ["busy", "saturated"]])' \
        dial9ctl fleet findings --json
}

@test "tables without the columns for turns take them as stalls, and init adds the columns in place" {
    DATABASE=default start_shards
    DATABASE=narrow
    export DIAL9_CLICKHOUSE
    DIAL9_CLICKHOUSE="$(clickhouse_url 1)?database=$DATABASE"
    dial9ctl fleet init
    sql 'ALTER TABLE digests DROP COLUMN stall_kinds, DROP COLUMN stall_usual_ns, DROP COLUMN stall_lost_ns'
    run -0 ship state
    assert_output --partial "run 'dial9ctl fleet init'"
    local plain='.stalls | all(.duration_ns < 1e9), (map(select(.start_ns == $turn.start_ns))
        | (length | equals(1)), (.[0] | (.state | IN("running", "runnable")), (.usual_ns | equals(null))))'
    check_turn "$plain" dial9ctl fleet stalls --top 100 --json
    check_output '.changes | length | equals(3)' dial9ctl fleet init --json
    check_turn "$plain" dial9ctl fleet stalls --top 100 --json

    ship new-state
    check_turn '[.stalls[] | select(.start_ns == $turn.start_ns).state] | equals(["turn"])' \
        dial9ctl fleet stalls --top 100 --json
}
