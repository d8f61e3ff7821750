#!/usr/bin/env bats
# `dial9ctl ship`, to a real MinIO and to programs. Most tests share one recording.
# shellcheck disable=SC2030,SC2031

load lib/helpers
load lib/minio

SERVICE="a/b\\'c\" é=%2F;\$(touch pwned)"
ENCODED_SERVICE='a%2Fb%5C%27c%22%20%C3%A9%3D%252F%3B%24%28touch%20pwned%29'

# has_files DIRECTORY PATTERN COUNT
has_files() {
    (($(find "$1" -name "$2" 2>/dev/null | wc -l) >= $3))
}

setup_file() {
    ((EUID == 0)) || return 0
    open_scratch
    configure 'segment-time = 100ms' 'ship-group = nogroup'
    start_daemon
    start_workload waits hold
    attach --label "service=$SERVICE" --trigger 'stall>100ms' --look-forward 1ms
    run_workload
    wait_until has_files data/snapshots '*.d9' 1
    wait_until has_files data/sessions '*.digest' 3
    dial9ctl detach test
    stop_daemon
    export RECORDED=$SCRATCH/data
}

teardown_file() {
    close_scratch
}

setup() {
    open_test
    isolate_from_aws
    PREFIX=test$BATS_SUITE_TEST_NUMBER
    DATA=$RECORDED
    touch dial9d.conf
    install -d -o nobody state copies
    install -m 755 <(printf '%s\n' '#!/bin/sh' 'exec install -D "$1" "copies/$DIAL9_KEY"') copy
    SHIP=(ship --config dial9d.conf --state-dir state)
}

ship_once() {
    dial9ctl "${SHIP[@]}" --data-dir "$DATA" --once "$@"
}

upload_once() {
    ship_once --s3 "s3://traces/$PREFIX" "$@"
}

start_shipper() {
    start shipper dial9ctl "${SHIP[@]}" --data-dir "$DATA" "$@"
    SHIPPER=$STARTED_PID
}

# progress_is NAME CONDITION
progress_is() {
    dial9ctl "${SHIP[@]}" --status --json | satisfies ".destinations[] | select(.name == \"$1\") | $2"
}

uploaded_keys() {
    s3_keys | sed -n "s|^$PREFIX/||p"
}

# The checksums of the traces below a directory.
sums_below() {
    find "$1" -name '*.d9' -exec md5sum {} + | cut -d' ' -f1 | sort
}

# MinIO's tag for an object is the checksum of what it received.
uploaded_sums() {
    s3_curl "traces?prefix=$PREFIX%2F" | grep -oP '<ETag>&#34;\K\w+' | sort
}

count_segments() {
    find "$DATA/sessions" -name '*.d9' | wc -l
}

# start_mock URL [CERTIFICATE]
start_mock() {
    start mock python3 "$BATS_TEST_DIRNAME/lib/cloud_mock.py" "${1##*:}" "${@:2}"
    wait_until grep -q ready mock.out
}

# record_own SETTING...: a daemon of this test's own records a ticker.
record_own() {
    DATA=$SCRATCH/data
    configure 'segment-time = 100ms' "$@"
    start_daemon
    start_ticker
    attach
}

# bats test_tags=conda-forge
@test "snapshots go to S3, then segments too, under keys in which names stay data" {
    start_minio
    printf '%s\n' '[daemon]' "data-dir = $DATA" '[ship]' "s3 = s3://traces/$PREFIX/" 'host = ../web 1' >dial9d.conf
    as_nobody dial9ctl "${SHIP[@]}" --once
    local snapshot=("$DATA"/snapshots/*.d9) start
    start=$(date +%s -d "$(dial9ctl report "${snapshot[0]}" --json | jq -r .time)")
    assert_equal "$(uploaded_keys)" "$(printf '%s/' version=1 "date=$(date -ud "@$start" +%F)" \
        "service=$ENCODED_SERVICE" "time=$(date -ud "@$start" +%H%M)" instance=..%2Fweb%201 \
        "boot=$(</proc/sys/kernel/random/boot_id)")$start-${snapshot[0]##*/}"
    s3_object "$PREFIX/$(uploaded_keys)" | cmp - "${snapshot[0]}"

    # The second run has nothing to do, and the third has lost its state.
    for damage in true true 'truncate --size 9 state/*.json'; do
        eval "$damage"
        check_output ".destinations[0] | [.snapshots, .segments]
            | equals([1, $(count_segments)] | map({shipped: ., waiting: 0, missed: 0}))" \
            as_nobody dial9ctl "${SHIP[@]}" --once --all-segments --json
        assert_equal "$(uploaded_sums)" "$(sums_below "$DATA")"
    done
    assert_equal "$(uploaded_keys | grep -c "/service=$ENCODED_SERVICE/")" $(($(count_segments) + 1))
}

# bats test_tags=conda-forge
@test "a shipper that is killed in mid-upload resumes, and keeps to its bandwidth" {
    start_minio
    start_shipper --s3 "s3://traces/$PREFIX" --all-segments --max-bandwidth 20
    wait_until progress_is s3 '.snapshots.waiting == 1'
    refuses 1 'another dial9ctl ship' upload_once
    kill -KILL "$SHIPPER"
    assert progress_is s3 '.segments.waiting > 0'
    upload_once --all-segments
    assert_equal "$(uploaded_sums)" "$(sums_below "$DATA")"
    assert progress_is s3 ".segments == {shipped: $(count_segments), waiting: 0, missed: 0}"

    # The last file may go in one burst, and all the others take a second.
    local rate began_us=${EPOCHREALTIME/./}
    rate=$(find "$DATA" -name '*.d9' -printf '%s\n' | sort -rn | awk 'NR > 1 { sum += $1 } END { print sum }')
    ship_once --s3 "s3://traces/paced" --all-segments --max-bandwidth "$rate"
    assert [ $((${EPOCHREALTIME/./} - began_us)) -ge 1000000 ]
}

# bats test_tags=conda-forge
@test "wrong credentials, a missing bucket and bad settings each get a clear error, and no secret" {
    start_minio
    mkdir -p empty/{sessions,snapshots}
    local secret=hush-hush
    for DATA in "$RECORDED" empty; do
        AWS_SECRET_ACCESS_KEY=$secret refuses 1 'SignatureDoesNotMatch.*credentials are wrong' upload_once
        cat refusal.txt >>said
        AWS_ACCESS_KEY_ID=nobody refuses 1 'InvalidAccessKeyId.*from AWS_ACCESS_KEY_ID' upload_once
        refuses 1 'bucket absent: the bucket does not exist' ship_once --s3 s3://absent
    done
    AWS_SESSION_TOKEN=$secret refuses 1 'credentials are wrong' upload_once
    cat refusal.txt >>said
    refuses 1 'no answer from http://127.0.0.1' upload_once --s3-endpoint "http://me:$secret@127.0.0.1:$(unused_port)"
    refute grep -F -e "$secret" -e "$MINIO_PASSWORD" said refusal.txt state/*
    assert_equal "$(uploaded_keys)" ''

    refuses 2 'nowhere to ship' ship_once
    refuses 2 's3://BUCKET' ship_once --s3 traces
    refuses 2 "has '.', '..'" ship_once --s3 s3://traces/../other
    refuses 2 'endpoint must be http' upload_once --s3-endpoint "file://$SCRATCH"
    refuses 2 'bad --max-bandwidth' upload_once --max-bandwidth fast
    refuses 1 'no program' ship_once --exec ./absent
    DATA=absent refuses 1 'there is no .*absent/.*--data-dir' upload_once
}

# bats test_tags=conda-forge
@test "credentials come from a file, from systemd, and from the instance role only when asked" {
    start_minio
    local keys
    keys=$(curl --silent --fail --aws-sigv4 aws:amz:us-east-1:sts --user "$MINIO_USER:$MINIO_PASSWORD" \
        --data 'Action=AssumeRole&Version=2011-06-15' "$MINIO_URL/")
    jq -n --arg keys "$keys" 'def element($name): $keys | capture("<\($name)>(?<text>[^<]*)").text;
        {AccessKeyId: element("AccessKeyId"), SecretAccessKey: element("SecretAccessKey"),
         Token: element("SessionToken")}' >role.json
    start_mock "$AWS_EC2_METADATA_SERVICE_ENDPOINT"
    unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
    refuses 1 'no credentials.*--instance-role' upload_once

    mkdir separate whole
    jq -r '"[other]\naws_access_key_id = wrong\n\n[ship]\r\naws_access_key_id = \(.AccessKeyId)\r
        aws_secret_access_key=\(.SecretAccessKey)\naws_session_token = \(.Token)"' role.json >whole/aws-credentials
    echo "$MINIO_USER" >separate/AWS_ACCESS_KEY_ID
    echo "$MINIO_PASSWORD" >separate/AWS_SECRET_ACCESS_KEY
    export AWS_PROFILE=ship
    AWS_SHARED_CREDENTIALS_FILE=whole/aws-credentials PREFIX=$PREFIX/file upload_once --instance-role
    AWS_SHARED_CREDENTIALS_FILE='' CREDENTIALS_DIRECTORY=whole PREFIX=$PREFIX/whole upload_once
    CREDENTIALS_DIRECTORY=separate PREFIX=$PREFIX/separate upload_once
    assert_equal "$(<mock.out)" ready

    PREFIX=$PREFIX/role upload_once --instance-role
    assert_equal "$(uploaded_keys | cut -d/ -f1 | xargs)" 'file role separate whole'
    echo '{"Code": "AssumeRoleUnauthorizedAccess"}' >role.json
    refuses 1 'no keys for the role recorder' upload_once --instance-role
}

@test "a certificate is verified, and a redirect is not followed" {
    openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -keyout server.pem -out authority.pem 2>/dev/null
    cat authority.pem >>server.pem
    AWS_ENDPOINT_URL=https://127.0.0.1:$(unused_port)
    start_mock "$AWS_ENDPOINT_URL" server.pem
    refuses 1 'certificate.*--ca-file' upload_once
    refuses 1 'certificate.*name' upload_once --ca-file authority.pem --s3-endpoint "${AWS_ENDPOINT_URL/127.0.0.1/localhost}"
    assert_equal "$(<mock.out)" ready

    upload_once --ca-file authority.pem
    assert grep -q "^PUT /traces/$PREFIX/version%3D1/date%3D" mock.out
    refuses 1 'answered 307' ship_once --s3 s3://moved --ca-file authority.pem
    refute grep -q followed mock.out
}

@test "a program gets each file as an argument, again after a failure, and no shell is involved" {
    DATA="$SCRATCH/my data; \$(touch pwned)"
    cp -r "$RECORDED" "$DATA"
    install -m 755 /dev/stdin 'my program' <<'EOF'
#!/bin/sh
[ ! -e hang ] || exec sleep 600
[ ! -e refuse ] || exit 3
printf '%s|' "$#" "$1" "$2" "$DIAL9_SERVICE" "$DIAL9_SESSION" >>calls && echo "$DIAL9_KIND" | tee -a calls
exec ./copy "$3"
EOF
    local command="'./my program' \$HOME ';*'"
    touch hang refuse
    refuses 1 'killed after 100 ms' ship_once --exec "$command" --exec-timeout 100ms
    rm hang
    refuses 1 'status 3 on .*stall.d9' ship_once --exec "$command"
    assert progress_is exec '.error and .snapshots.waiting == 1'
    rm refuse
    check_output '.destinations[0].error | equals(null)' ship_once --exec "$command" --json
    assert_equal "$(sums_below copies)" "$(sums_below "$DATA")"
    assert_equal "$(uniq calls)" "$(printf '3|$HOME|;*|%s|test|%s\n' "$SERVICE" snapshot "$SERVICE" segment)"
    refute [ -e pwned ]
}

@test "a damaged or deleted file is counted, and a segment needs no digest" {
    DATA=$SCRATCH/mine
    cp -r "$RECORDED" "$DATA"
    local total
    total=$(count_segments)
    echo junk | tee mine/snapshots/junk.d9 mine/sessions/test/0000000001.{d9,digest}
    rm mine/sessions/test/{0000000002.d9,0000000003.digest}
    run -0 ship_once --exec ./copy
    assert_line --regexp "^ *segments +$((total - 2)) +0 +2$"
    assert_line --regexp '^ *snapshots +1 +0 +1$'
    assert has_files copies/*/*/"service=$ENCODED_SERVICE" '*-test-3.d9' 1
}

# bats test_tags=conda-forge
@test "a dead server holds up no other destination, and gets everything once it is back" {
    start_minio
    stop_minio
    record_own
    start_shipper --s3 "s3://traces/$PREFIX" --all-segments --exec ./copy
    wait_until progress_is s3 '.error and .segments.waiting > 0'
    wait_until progress_is exec '.segments.shipped >= 2'
    dial9ctl detach test
    start_minio
    wait_until progress_is s3 ".error == null and .segments.shipped == $(count_segments)"
    wait_until progress_is exec ".segments.shipped == $(count_segments)"
    assert stop "$SHIPPER"
    assert grep -q 's3: no answer from.*Trying again in' shipper.err
    assert_equal "$(uploaded_sums)" "$(sums_below "$DATA")"
    assert_equal "$(sums_below copies)" "$(sums_below "$DATA")"
}

@test "segments that retention took first are counted, and numbers that start again are shipped" {
    record_own 'max-age = 1s'
    wait_until test -e data/sessions/test/0000000002.digest
    wait_until test ! -e data/sessions/test/0000000002.d9
    dial9ctl detach test
    stop_daemon
    local kept made
    kept=$(count_segments) made=$(find data/sessions -name '*.digest' | wc -l)
    run -0 ship_once --exec ./copy
    assert_output --partial "missed $((made - kept)) segments"
    assert progress_is exec ".segments == {shipped: $kept, waiting: 0, missed: $((made - kept))}"

    rm -r data/sessions/test copies
    configure
    start_daemon
    attach
    ship_once --exec ./copy
    refute [ -e copies ]
    dial9ctl detach test
    ship_once --exec ./copy
    assert_equal "$(sums_below copies)" "$(sums_below data)"
    assert progress_is exec ".segments == {shipped: $((kept + 1)), waiting: 0, missed: $((made - kept))}"
}

@test "a rule takes each process's service from its unit" {
    local group
    group=$(findmnt -nfo TARGET -t cgroup2)/${SCRATCH##*/}
    mkdir -p "$group/web.service"
    defer rmdir "$group/web.service" "$group"
    start_daemon
    dial9ctl attach --cgroup "$group" --session rule --service-from container --service-from unit
    start_workload sh -c 'echo $$ >"$0/cgroup.procs" && exec diary tick' "$group/web.service"
    wait_until session_is rule '.processes == 1'
    attach --service-from container
    dial9ctl detach rule
    dial9ctl detach test
    DATA=data ship_once --exec ./copy
    assert has_files copies/*/*/service=web '*-rule-1.d9' 1
    assert has_files copies/*/*/service=test '*-test-1.d9' 1
}

@test "only the shipper's group can read the data, and the daemon opens and closes old files too" {
    modes() {
        find "$1"/{sessions,snapshots} -printf '%y %m %g\n' | sort -u | xargs
    }
    assert_equal "$(modes "$RECORDED")" 'd 750 nogroup f 640 nogroup'
    cp -a "$RECORDED" data
    # As systemd makes it, which takes back the whole tree if the top changes hands.
    chown root:root data
    chmod "$(sed -n 's/^StateDirectoryMode=//p' "$REPOSITORY/systemd/dial9d.service.in")" data
    configure 'ship-group = daemon'
    start_daemon
    assert_equal "$(stat -c %U:%G data)" root:root
    assert setpriv --reuid nobody --regid daemon --clear-groups test -r data/sessions/test/0000000001.d9
    assert_equal "$(modes data)" 'd 750 daemon f 640 daemon'
    assert_equal "$(stat -c %a data/state)" 700
    refuses 1 'permission denied.*ship-group' as_nobody dial9ctl "${SHIP[@]}" --data-dir data --exec true --once

    stop_daemon
    configure 'ship-group = no-such-group'
    start_daemon
    assert_equal "$(modes data)" 'd 700 daemon f 600 daemon'
    run -0 ldd "$BUILD/dial9d"
    refute_output --partial curl
}
