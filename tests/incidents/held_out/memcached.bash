# Incidents in memcached, whose worker threads each run a loop.

incident memcached_log_pipe 'The verbose log is a pipe, and its reader stops' sleeping \
    'shipper|verbose\.pipe'
memcached_log_pipe() {
    mkfifo verbose.pipe
    name_program cat shipper
    start shipper ./shipper verbose.pipe
    local shipper=$STARTED_PID
    # shellcheck disable=SC2034  # read by serve_memcached
    local LAUNCHER=(sh -c 'exec "$@" 2>verbose.pipe' sh)
    serve_memcached -vv
    # Long keys fill the pipe soon.
    # shellcheck disable=SC2034  # read by start_clients
    LOAD=(tcp "$PORT" "get$(printf ' %0200d' {1..9})"$'\r\n')
    strike pause "$shipper"
}

incident memcached_quota "An unrecorded job uses up their cgroup's CPU quota" throttled 'throttl|quota'
memcached_quota() {
    serve_memcached
    limit_cpu "$SERVER" 250000
    strike sh -c 'echo $$ >"$0/cgroup.procs" && head --bytes 20M /dev/zero | md5sum' "$CGROUP"
}
