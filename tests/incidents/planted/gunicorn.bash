# Incidents in a Flask application under gunicorn.

incident gunicorn_resolver 'The name server is slow' sleeping 'getaddrinfo|name lookup'
gunicorn_resolver() {
    start_workload "$PYTHON" "$APPS/resolver.py" 127.0.9.53
    echo 'nameserver 127.0.9.53' >resolv.conf
    # shellcheck disable=SC2034  # read by serve_gunicorn
    local LAUNCHER=(unshare --mount sh -c 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"' sh)
    serve_gunicorn
    strike_gunicorn /look_up pause "$WORKLOAD"
}

incident gunicorn_sqlite_busy "SQLite's busy handler retries a locked database" sleeping \
    'sqlite3_step|sqlite3Btree|sqlite3InvokeBusyHandler|BusyCallback'
gunicorn_sqlite_busy() {
    sqlite3 visits.db 'CREATE TABLE visits AS SELECT 0 AS total'
    serve_gunicorn
    strike_gunicorn /count_visit sqlite3 visits.db '.timeout 5000' 'BEGIN IMMEDIATE' '.shell sleep 1'
}

incident gunicorn_file_lock 'An unrecorded backup holds a file lock' sleeping 'backup|session\.lock'
gunicorn_file_lock() {
    name_program sleep backup
    serve_gunicorn
    strike_gunicorn /read_session flock --no-fork session.lock ./backup 1
}

incident gunicorn_delayed_ack 'Each of 20 calls to Redis waits for a delayed ACK' sleeping \
    'delayed ACK|tcp_delack'
gunicorn_delayed_ack() {
    serve_redis
    local cache=$SERVER cache_port=$PORT
    serve_gunicorn
    record "$SERVER" "$cache"
    spike get "/warm_cache?port=$cache_port"
    blame "$WORKER" "$cache"
}

incident gunicorn_memory_limit "A scan runs into its cgroup's memory limit" 'running|blocked' \
    'reclaim|memory limit|try_to_free_mem_cgroup_pages'
gunicorn_memory_limit() {
    # The scratch directory may be a tmpfs, whose pages cannot be dropped.
    defer rm -f "$KEPT/catalogue"
    dd if=/dev/zero of="$KEPT/catalogue" bs=1M count=150 oflag=direct status=none
    ln -s "$KEPT/catalogue" catalogue
    serve_gunicorn
    limit_memory "$WORKER" 60M
    strike_gunicorn /browse get /scan
}

incident gunicorn_gil 'One thread keeps the GIL' running 'GIL|_gil|_PyEval_EvalFrame' crunch_numbers
gunicorn_gil() {
    serve_gunicorn --threads 4
    strike_gunicorn /browse get /crunch_numbers
    blame
}

# strike_gunicorn PATH COMMAND...: the clients ask for the path.
strike_gunicorn() {
    # shellcheck disable=SC2034  # read by start_clients
    LOAD=(http "$PORT" "$1")
    strike "${@:2}"
    blame "$WORKER"
}
