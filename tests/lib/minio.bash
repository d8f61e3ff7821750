# A real S3 server on loopback, with its data in the scratch directory.

# A port below those that the kernel hands out by itself.
unused_port() {
    local port
    while port=$((20000 + RANDOM % 12000)) && [[ -n $(ss -Htan "sport = :$port") ]]; do :; done
    echo "$port"
}

# Whatever the caller's environment holds, no request can leave this host.
isolate_from_aws() {
    unset "${!AWS_@}" CREDENTIALS_DIRECTORY {http,https,all}_proxy {HTTPS,ALL}_PROXY
    AWS_ENDPOINT_URL=http://127.0.0.1:$(unused_port)
    AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:$(unused_port)
    export AWS_ENDPOINT_URL AWS_EC2_METADATA_SERVICE_ENDPOINT
    export AWS_SHARED_CREDENTIALS_FILE=$SCRATCH/aws-credentials
    export AWS_ACCESS_KEY_ID=dial9-test AWS_SECRET_ACCESS_KEY=very/secret+key
}

# s3_curl PATH [CURL OPTION]...: a signed request. PATH is BUCKET/KEY, encoded already.
s3_curl() {
    curl --silent --fail --aws-sigv4 aws:amz:us-east-1:s3 --user "$MINIO_USER:$MINIO_PASSWORD" \
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "${@:2}" "$MINIO_URL/$1"
}

minio_has_settled() {
    s3_curl '' --output /dev/null || has_exited "$MINIO"
}

# Sets MINIO and the AWS variables, and makes the bucket "traces". After stop_minio, it starts again
# on the same port with the same data. MinIO comes from conda-forge, so tag the test `conda-forge`.
start_minio() {
    [[ ${TEST_TAGS:-} != '!conda-forge' ]] || die "This test needs: # bats test_tags=conda-forge"
    [[ -x $BUILD/minio ]] || die "MinIO is missing. Run: make build/minio"
    if [[ -z ${MINIO_URL:-} ]]; then
        isolate_from_aws
        MINIO_URL=$AWS_ENDPOINT_URL MINIO_USER=$AWS_ACCESS_KEY_ID MINIO_PASSWORD=$AWS_SECRET_ACCESS_KEY
    fi
    mkdir -p "$SCRATCH/minio/traces"
    start minio env HOME="$SCRATCH" MINIO_ROOT_USER="$MINIO_USER" MINIO_ROOT_PASSWORD="$MINIO_PASSWORD" \
        MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off \
        "$BUILD/minio" server --quiet --address "${MINIO_URL#*//}" "$SCRATCH/minio"
    MINIO=$STARTED_PID
    wait_until minio_has_settled
    ! has_exited "$MINIO" || die "MinIO did not start: $(cat minio.out minio.err)"
}

stop_minio() {
    stop "$MINIO" KILL || true
}

# s3_keys [BUCKET]: the first 1,000, a line each.
s3_keys() {
    s3_curl "${1:-traces}" | grep -oP '(?<=<Key>)[^<]*' || true
}

# s3_object KEY: prints it, from the bucket "traces".
s3_object() {
    s3_curl "traces/$(jq -rn --arg key "$1" '$key | split("/") | map(@uri) | join("/")')"
}
