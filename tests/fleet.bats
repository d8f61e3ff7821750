#!/usr/bin/env bats
# Three daemons ship to a real ClickHouse of two shards and a real MinIO, and `dial9ctl fleet` asks.
# The tests share the shards and the recordings. Those that write have a database of their own.
# shellcheck disable=SC2030,SC2031

load lib/helpers
load lib/minio
load lib/clickhouse

HOSTS=(alpha beta gamma)
ODD_NAME="a/b\\'c\" é); DROP TABLE digests; --\\"
STATES='{running_ns, runnable_ns, sleeping_ns, blocked_ns, unknown_ns, switches}'

# has_files DIRECTORY PATTERN COUNT
has_files() {
    (($(find "$1" -name "$2" 2>/dev/null | wc -l) >= $3))
}

# start_host NAME: a daemon under that host name, with its socket and data in that directory.
start_host() {
    mkdir "$1"
    export DIAL9_SOCKET=$SCRATCH/$1/socket
    # shellcheck disable=SC2016
    start "$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$1" \
        dial9d --config dial9d.conf --socket "$DIAL9_SOCKET" --data-dir "$SCRATCH/$1/data"
    # shellcheck disable=SC2034
    DAEMON=$STARTED_PID
    wait_until daemon_has_settled
}

# record_host NAME [ATTACH OPTION]...: a light load as the session "test".
record_host() {
    start_host "$1"
    start_ticker
    attach --freq 499 "${@:2}"
    wait_until has_files "$1/data" '*.digest' 4
}

end_host() {
    stop_daemon
    stop "$WORKLOAD" KILL || true
}

# Reading a session ends a segment that is due, which otherwise waits for up to half a second.
read_until_done() {
    dial9ctl events cache >/dev/null
    has_logged 'done'
}

# On gamma alone a thread waits for a lock, across several segments, and that saves a snapshot.
plant_stall() {
    local ticker=$WORKLOAD
    start_workload stalls sleep
    dial9ctl attach "$WORKLOAD" --session cache --trigger 'stall>100ms' --look-forward 1s >/dev/null
    release_workload
    wait_until read_until_done
    cp workload.out stall.log
    wait_until has_files gamma/data/snapshots '*.d9' 1
    stop "$ticker" KILL || true
}

# ship_host HOST [OPTION]...
ship_host() {
    dial9ctl ship --config /dev/null --data-dir "$RECORDED/$1/data" --state-dir "state-$1" --once \
        --clickhouse "$DIAL9_CLICKHOUSE" "${@:2}" >shipped.txt
}

ship_all() {
    local host
    for host in "${HOSTS[@]}"; do
        ship_host "$host" "$@"
    done
}

setup_file() {
    ((EUID == 0)) || return 0
    open_scratch
    isolate_from_aws
    start_clickhouse "$SCRATCH/clickhouse"
    configure 'segment-time = 150ms'
    record_host alpha --label service=web --label version=1
    end_host
    record_host beta --label "service=$ODD_NAME" --label "note=$ODD_NAME"
    end_host
    record_host gamma --label service=web --label version=2
    plant_stall
    end_host
    export RECORDED=$SCRATCH DATABASE=shared
    init_cluster
    ship_all
}

teardown_file() {
    [[ -z ${CLICKHOUSE_HOME:-} ]] || stop_clickhouse
    close_scratch
}

setup() {
    open_test
    DATABASE=default start_shards
    cp "$RECORDED/stall.log" workload.out
}

own_database() {
    DATABASE=test$BATS_SUITE_TEST_NUMBER
    init_cluster
}

sessions() {
    # shellcheck disable=SC2086
    echo "$RECORDED"/${1:-*}/data/sessions/${2:-*}
}

# A digest knows nothing of later events. Read together, a segment can contradict the last state of
# the one before, where the kernel skipped a hook, and turn that time into unknown.
segments() {
    # shellcheck disable=SC2046
    find $(sessions "$@") -name '*.d9'
}

# reported SOURCE...: the sums over their local reports.
reported() {
    local source
    for source; do
        dial9ctl report "$source" --json
    done | jq -sc "[.[].threads[] | $STATES | to_entries[]] | group_by(.key)
                   | map({(.[0].key): (map(.value) | add)}) | add" --sort-keys
}

# counted [OPTION]...: the same sums, by the fleet.
counted() {
    dial9ctl fleet top --json "$@" | jq -c --sort-keys "$STATES"
}

add_up_folded() {
    awk '{ value = $NF; sub(/ [0-9]+$/, ""); sums[$0] += value }
         END { for (stack in sums) printf "%s %.0f\n", stack, sums[stack] }' | sort
}

# folded_locally KIND SOURCE...: from their events, not their digests.
folded_locally() {
    local source
    for source in "${@:2}"; do
        dial9ctl export "$source" --format folded --kind "$1"
    done | add_up_folded
}

folded_by_fleet() {
    dial9ctl fleet export --format folded --kind "$@" | add_up_folded
}

# shellcheck disable=SC2046
totals_are_exact() {
    assert_equal "$(counted)" "$(reported $(segments))"
    assert_equal "$(folded_by_fleet offcpu)" "$(folded_locally offcpu $(segments))"
}

planted_stall() {
    dial9ctl fleet stalls --json | jq -r 'first(.stalls[] | select(.function == "cache_get")).id'
}

# why_names_culprit FILE
why_names_culprit() {
    check_output 'logged("culprit").tid as $culprit | logged("stall").tid as $victim
        | first(.stalls[] | select(.tid == $victim)).chain[0]
        | (.tid | equals($culprit)), (calls("back_off") | equals(true))' dial9ctl why "$1" --json
}

# shellcheck disable=SC2046
@test "fleet totals equal the sums of the local reports, in all and by host, service and label" {
    totals_are_exact
    all_told='[.running_ns + .runnable_ns + .sleeping_ns + .blocked_ns + .unknown_ns, .switches]'
    assert_equal "$(counted | jq -c "$all_told")" "$(reported $(sessions) | jq -c "$all_told")"
    assert_equal "$(counted --host alpha --host beta)" "$(reported $(segments alpha) $(segments beta))"
    assert_equal "$(counted --service web)" "$(reported $(segments alpha) $(segments gamma test))"
    assert_equal "$(counted --service cache)" "$(reported $(segments gamma cache))"
    assert_equal "$(counted --label service=web --label version=2)" "$(reported $(segments gamma test))"
    assert_equal "$(folded_by_fleet cpu)" "$(folded_locally cpu $(segments))"
    for shard in 1 2; do
        assert [ "$(sql 'SELECT count() FROM digests_local' $shard)" -gt 0 ]
    done

    dial9ctl report $(sessions alpha) --json >report.json
    check_output '(.hosts | equals(1)), (.run_queue_delay | .count | at_least(20)),
        (.run_queue_delay | [.count, .max_ns] | equals(report.run_queue_delay | [.count, .max_ns]))' \
        dial9ctl fleet top --host alpha --json
}

# shellcheck disable=SC2046,SC2016
@test "top has each function's own time and its time with callees" {
    folded_locally offcpu $(segments) >waits.txt
    time_in() { awk -v name="$1" '$0 ~ ";" name "[; ]" { sum += $NF } END { printf "%.0f", sum }' waits.txt; }
    check_output "def of(\$name): first(.functions[] | select(.name == \$name));
        (of(\"run_tick\").total_ns | equals($(time_in run_tick))), (of(\"run_tick\").self_ns < of(\"sleep_for\").self_ns),
        (.total_ns as \$all | sum(.functions[].self_ns) | equals(\$all))" \
        dial9ctl fleet top --kind offcpu --json
    check_output '.functions | (length | equals(1)), (.[0].name | equals("cache_get"))' \
        dial9ctl fleet top --kind stalled --service cache --top 1 --json
    check_output '.total_ns as $all | first(.functions[] | select(.name == "spin_for")).total_ns
        | between($all / 2; $all)' dial9ctl fleet top --service web --json
    run -0 dial9ctl fleet top --kind stalled
    assert_line --regexp '^3 hosts from '
    assert_line --regexp '% +cache_get$'
}

# shellcheck disable=SC2016
@test "stalls and findings name the one host with the planted stall, once" {
    check_output 'logged("stall") as $stall | [.stalls[] | select(.stack | any(. == "cache_get"))]
        | (length | equals(1)), (.[0] | ([.host, .service, .tid, .waker, .is_whole]
                                         | equals(["gamma", "cache", $stall.tid, "flusher", true])),
           (.start_ns | between($stall.start_ns; $stall.time_ns)),
           (.duration_ns | between(150e6; $stall.time_ns - $stall.start_ns)))' dial9ctl fleet stalls --json
    start=$(jq -r 'first(.stalls[] | select(.function == "cache_get")).time' output.json)
    run -0 dial9ctl fleet stalls --at "$(date -d "$start" +%H:%M)" --min 100ms
    assert_line --regexp "^$(planted_stall) .* gamma +cache +worker\[[0-9]+\] +cache_get$"
    check_output 'first(.stalls[] | select(.function == "cache_get")).is_whole | equals(true)' \
        dial9ctl fleet stalls --json --until "$(date -d "$start + 0.001 seconds" +@%s.%N)"
    run -0 dial9ctl fleet stalls --until "$(date -d "$start - 0.001 seconds" +@%s.%N)"
    refute_output --partial cache_get

    check_output '[.findings[] | select(.kind == "lock_contention" and .function == "cache_get")]
        | map([.service, .hosts, .host]) | equals([["cache", 1, "gamma"]])' dial9ctl fleet findings --json
    run -0 dial9ctl fleet findings
    assert_line --regexp 'lock_contention of cache in cache_get'
}

# bats test_tags=conda-forge
@test "fetch gets the segments or the snapshot behind a stall, or else says what to run on the host" {
    start_minio
    id=$(planted_stall)
    run -1 --separate-stderr dial9ctl fleet fetch "$id" --s3 s3://traces/none -o stall.d9
    assert_regex "${stderr:?}" 'not in S3; run this on gamma'
    assert [ ! -e stall.d9 ]
    cp -r "$RECORDED/gamma/data" data
    start_daemon
    eval "$output"
    why_names_culprit stall.d9

    ship_host gamma --s3 s3://traces/snapshots
    dial9ctl fleet fetch "$id" --s3 s3://traces/snapshots -o snapshot.d9
    cmp snapshot.d9 "$RECORDED"/gamma/data/snapshots/*.d9
    why_names_culprit snapshot.d9

    ship_host gamma --s3 s3://traces/all --all-segments
    check_output '.keys | length | at_least(2)' dial9ctl fleet fetch "$id" --s3 s3://traces/all -o all.d9 --json
    dial9ctl verify all.d9
    why_names_culprit all.d9

    id=$(dial9ctl fleet findings --json | jq -r '.findings[] | select(.function == "cache_get").id')
    dial9ctl fleet fetch "$id" --s3 s3://traces/all -o finding.d9
    cmp finding.d9 all.d9
    refuses 1 'has no .*expired' dial9ctl fleet fetch 6000000012345678s1 -o absent.d9
    refuses 2 'not an id' dial9ctl fleet fetch "1' OR 1" -o absent.d9
    refuses 1 'no bucket|bucket.*not exist' dial9ctl fleet fetch "$id" --s3 s3://absent -o absent.d9
}

# shellcheck disable=SC2046,SC2016
@test "diff compares label values and windows, for each second recorded" {
    rate() {
        local seconds_ns
        seconds_ns=$(dial9ctl report "$(sessions "$@")" --json | jq '.end_ns - .start_ns')
        folded_locally offcpu $(segments "$@") | awk -v ns="$seconds_ns" '/;run_tick;/ { sum += $NF } END { print sum / ns * 1e9 }'
    }
    check_output "first(.functions[] | select(.name == \"run_tick\")).total_ns_per_second
        | (.base | near($(rate alpha); 1e4)), (.new | near($(rate gamma test); 1e4))" \
        dial9ctl fleet diff --kind offcpu --label service=web --label version=2 --base-label version=1 --json

    split=$(dial9ctl report $(sessions gamma test) --json | jq -r .time)
    check_output '([.base.hosts, .new.hosts] | equals([2, 1])),
        (.functions[0] | (.name | equals("cache_get")), (.self_ns_per_second.base | equals(0)))' \
        dial9ctl fleet diff --kind stalled --since "$(date -d "$split - 0.001 seconds" +@%s.%N)" --base-since -1h --json
    assert_equal "$(jq '.base.sleeping_ns + .new.sleeping_ns' output.json)" "$(counted | jq .sleeping_ns)"

    run -0 dial9ctl fleet diff --kind stalled --service cache --base-service web
    assert_line --regexp '^ +0(ns|s)? .* \+.* cache_get$'
    refuses 1 'base has no data' dial9ctl fleet diff --base-label version=0
    refuses 2 'needs a base' dial9ctl fleet diff
}

@test "export writes a profile that pprof reads, and a flame graph page" {
    dial9ctl fleet export --kind stalled -o waits.pprof
    run -0 env HOME="$SCRATCH" GOCACHE="$BUILD/tests/go-cache" go tool pprof -top -unit ns -symbolize none waits.pprof
    waited_ns=$(dial9ctl fleet top --kind stalled --json | jq '.functions[] | select(.name == "cache_get").total_ns')
    assert_line --regexp " ${waited_ns}ns +[0-9.]+% +cache_get$"

    dial9ctl fleet export --kind wall -o page.html
    assert_regex "$(head -c 100 page.html)" '^<!(doctype|DOCTYPE) html>'
    refuses 2 'needs --format' dial9ctl fleet export
    refuses 2 'one of: folded, pprof, flamegraph' dial9ctl fleet export --format perfetto
}

# shellcheck disable=SC2046
# bats test_tags=conda-forge
@test "quotes, slashes and backslashes in names stay data, in rows, queries and keys" {
    assert_equal "$(counted --service "$ODD_NAME" --label "note=$ODD_NAME")" "$(reported $(segments beta))"
    assert_equal "$(sql "SELECT DISTINCT service FROM digests WHERE host = 'beta' FORMAT TabSeparatedRaw")" "$ODD_NAME"
    for option in --service --host --session --label; do
        check_output '.hosts | equals(0)' dial9ctl fleet top --json "$option" "x' OR 'a'='a"
        check_output '.stalls | equals([])' dial9ctl fleet stalls --json "$option" $'\\=\xff\n\''
    done

    own_database
    start_minio
    ship_host gamma --host "$ODD_NAME" --s3 s3://traces --all-segments
    dial9ctl fleet fetch "$(planted_stall)" --s3 s3://traces -o stall.d9 --json >fetched.json
    assert_equal "$(jq -r .host fetched.json)" "$ODD_NAME"
    why_names_culprit stall.d9
    refuses 1 'knows no cluster' dial9ctl fleet init --cluster "$ODD_NAME"
    refuses 2 "database's name" dial9ctl fleet init --clickhouse "$(clickhouse_url 1)?database=a;b"
}

@test "wrong credentials and missing tables give clear errors that hold no secret" {
    ship=(dial9ctl ship --config /dev/null --data-dir "$RECORDED/alpha/data" --state-dir state --once)
    fails_with() {
        run -1 "${@:2}"
        assert_output --regexp "$1"
        refute_output --regexp 'hunter2|pa55'
        refute grep -rqE 'hunter2|pa55' state
    }
    address=${DIAL9_CLICKHOUSE#http://}
    mkdir state
    fails_with 'Wrong password.*CLICKHOUSE_PASSWORD' env CLICKHOUSE_PASSWORD=hunter2 dial9ctl fleet top
    fails_with 'Wrong password.*CLICKHOUSE_PASSWORD' "${ship[@]}" --clickhouse "http://fleet:hunter2@$address"
    fails_with 'Wrong password' env -u CLICKHOUSE_USER -u CLICKHOUSE_PASSWORD \
        "${ship[@]}" --clickhouse "http://$address&user=fleet&password=hunter2"
    fails_with "absent.*fleet init" "${ship[@]}" --clickhouse "$(clickhouse_url 1)?database=absent"
    fails_with "doesn't exist.*fleet init" "${ship[@]}" --clickhouse "$(clickhouse_url 1)?database=default"
    fails_with "doesn't exist.*fleet init" dial9ctl fleet stalls --clickhouse "$(clickhouse_url 1)?database=default"
    fails_with 'no answer' dial9ctl fleet top --clickhouse "http://fleet:hunter2@127.0.0.1:$(unused_port)"
    fails_with 'certificate' dial9ctl fleet top --clickhouse "$(clickhouse_url 1 https)"
    refuses 2 'needs --clickhouse' env -u DIAL9_CLICKHOUSE dial9ctl fleet top
    refuses 2 "did you mean 'stalls'" dial9ctl fleet stall
}

@test "one server works too, over HTTPS, and init only ever adds" {
    DATABASE=single
    export DIAL9_CLICKHOUSE
    DIAL9_CLICKHOUSE="$(clickhouse_url 1 https)?database=$DATABASE"
    trust=(--ca-file "$CLICKHOUSE_HOME/server.crt")
    run -0 dial9ctl fleet init "${trust[@]}"
    assert_line 'created the table digests'
    assert_line --partial 'fleet expire --ttl 30d'
    ship_all "${trust[@]}"

    DIAL9_CLICKHOUSE="$(clickhouse_url 1)?database=$DATABASE"
    sql 'ALTER TABLE digests ADD COLUMN theirs UInt8, DROP COLUMN key'
    check_output '.changes | equals(["added the column key to digests"])' dial9ctl fleet init --json
    check_output '.changes | equals([])' dial9ctl fleet init --json
    sql 'SELECT theirs FROM digests' >/dev/null
    refuses 1 'exists with the engine' dial9ctl fleet init --cluster fleet
    totals_are_exact
}

@test "expire deletes only what is old, and a sum that would wrap around is refused" {
    own_database
    ship_all
    old='now() - 40 * 86400'
    sql "INSERT INTO digests_local (time, id, start_ns, duration_ns, sleeping_ns, \`sums.thread\`, \`sums.state\`,
             \`sums.is_stall\`, \`sums.stack\`, \`sums.ns\`, \`sums.count\`)
         SELECT $old, number, toInt64($old) * 1000000000, 1, 8000000000000000000, ['t'], ['sleeping'], [0], [1],
             [8000000000000000000], [1] FROM numbers(3)"
    sql "INSERT INTO stacks_local (hash, frames, last_seen) SELECT 1, ['old'], $old"
    refuses 1 '285 years' dial9ctl fleet top --kind offcpu --last 50d
    check_output '.sleeping_ns | equals(null)' dial9ctl fleet top --last 50d --json

    check_output '.changes | equals([])' dial9ctl fleet expire --ttl 45d --json
    check_output '.changes | length | equals(2)' dial9ctl fleet expire --ttl 30d --json
    is_deleted() { (($(sql 'SELECT count() FROM stacks_local WHERE hash = 1') == 0)); }
    wait_until is_deleted
    assert_equal "$(counted --last 50d)" "$(counted)"
    totals_are_exact
}

@test "the manual's SQL runs, and agrees with the commands" {
    awk '/^```sql/ { file = "example" ++count ".sql"; next } /^```/ { file = "" } file { print >file }' \
        "$REPOSITORY/docs/fleet.md"
    for example in example*.sql; do
        sql "$(<"$example")" >"${example%.sql}.txt"
        assert [ -s "${example%.sql}.txt" ]
    done
    assert_equal "$(awk -F'\t' '$1 == "web" { print $3 }' example1.txt)" "$(counted --service web | jq .running_ns)"
}

@test "a process that several sessions record counts once, as they pause, expire and end" {
    own_database
    configure 'segment-time = 130ms'
    start_daemon
    start_ticker
    take_up() {
        dial9ctl attach "$WORKLOAD" --session "$@" >/dev/null
        let_switch
    }
    take_up ring --in-memory 1M
    take_up first
    take_up brief --duration 1500ms
    take_up last
    dial9ctl pause first
    wait_until session_is brief '.state == "ended"'
    let_switch
    dial9ctl resume first
    let_switch
    dial9ctl detach first
    let_switch
    dial9ctl detach last
    dial9ctl ship --config /dev/null --data-dir data --state-dir state --once --clickhouse "$DIAL9_CLICKHOUSE"

    dial9ctl report first --json >first.json
    dial9ctl report last --json >last.json
    dial9ctl fleet top --json >fleet.json
    # shellcheck disable=SC2016
    check 'input as $first | input as $last | input
        | (time_in_states | equals($last.end_ns - $first.end_ns + ($first.threads[0] | time_in_states))),
          (.unknown_ns < $first.threads[0].unknown_ns)' first.json last.json fleet.json
    assert_equal "$(counted --session last)" "$(reported data/sessions/last/*.d9)"
    run -0 dial9ctl fleet top --service last
    assert_output --partial 'count under an older session'
}

@test "totals stay exact when all is shipped again, through the other shard, before and after merges" {
    own_database
    for shard in 1 2; do sql 'SYSTEM STOP MERGES' $shard; done
    defer sql 'SYSTEM START MERGES' 1
    defer sql 'SYSTEM START MERGES' 2
    ship_all
    rows=$(sql 'SELECT count() FROM digests')
    dial9ctl fleet stalls --json >stalls.json
    dial9ctl fleet findings --json | jq '.findings | map(.duration_ns)' >findings.json
    rm -r state-*
    DIAL9_CLICKHOUSE="$(clickhouse_url 2)?database=$DATABASE" ship_all
    assert_equal "$(sql 'SELECT count() FROM digests')" $((2 * rows))
    totals_are_exact
    dial9ctl fleet stalls --json | diff - stalls.json
    dial9ctl fleet findings --json | jq '.findings | map(.duration_ns)' | diff - findings.json

    rm -r state-*
    ship_host alpha --host renamed
    totals_are_exact
    for shard in 1 2; do
        sql 'SYSTEM START MERGES' $shard
        sql 'OPTIMIZE TABLE digests_local FINAL' $shard
        sql 'OPTIMIZE TABLE stacks_local FINAL' $shard
    done
    assert_equal "$(sql 'SELECT count() FROM digests')" "$rows"
    assert_equal "$(sql 'SELECT count() - uniqExact(frames) FROM stacks')" 0
    totals_are_exact
}

# Last, since the shards that it restarts end with it.
# bats test_tags=conda-forge
@test "totals stay exact when the shipper is killed in an insert, and while each server is down" {
    own_database
    start_minio
    start_shipper() {
        start shipper dial9ctl ship --config /dev/null --data-dir "$RECORDED/$1/data" --state-dir "state-$1" \
            --clickhouse "$DIAL9_CLICKHOUSE" --s3 s3://traces --all-segments
        SHIPPER=$STARTED_PID
    }
    progress_is() {
        dial9ctl ship --config /dev/null --state-dir "state-$1" --status --json |
            satisfies ".destinations | length == 2 and ($2)"
    }
    has_shipped() { progress_is "$1" 'all(.last_delivery and ([.[] | objects | .waiting] | add == 0))'; }
    has_failed() { progress_is "$1" "any(.name == \"$2\" and .error)"; }
    is_inserting() { (($(sql "SELECT count() FROM system.processes WHERE query LIKE 'INSERT%' AND elapsed > 0.3"))); }

    kill -STOP "$(shard_pid 2)"
    defer kill -CONT "$(shard_pid 2)"
    start_shipper alpha
    wait_until is_inserting
    stop "$SHIPPER" KILL || true
    kill -CONT "$(shard_pid 2)"
    ship_host alpha

    for outage in 'beta 1' 'gamma 2'; do
        read -r host shard <<<"$outage"
        kill_shard "$shard"
        ((shard == 1)) || stop_minio
        start_shipper "$host"
        wait_until has_failed "$host" clickhouse
        refuses 1 'running' dial9ctl fleet top
        ((shard == 1)) || { wait_until has_failed "$host" s3 && start_minio; }
        start_shards
        wait_until has_shipped "$host"
        stop "$SHIPPER"
    done
    totals_are_exact
    dial9ctl fleet fetch "$(planted_stall)" --s3 s3://traces -o stall.d9
    why_names_culprit stall.d9
}
