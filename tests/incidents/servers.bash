# Each serve_NAME starts a server on loopback. It sets SERVER to its PID, PORT, and LOAD to a light
# request, as client.py takes it.
# shellcheck disable=SC2034  # read by those who call them

APPS=$INCIDENT_SOURCES/apps

choose_port() {
    PORT=$("$PYTHON" -c 'import socket
print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
}

is_listening() {
    [[ -n $(ss -Hltn "sport = :$PORT") ]]
}

# serve NAME COMMAND...: the command must listen at PORT.
serve() {
    start "$@"
    SERVER=$STARTED_PID
    LOAD=(http "$PORT" /browse)
    wait_until is_listening
}

# get PATH [CURL OPTION]...
get() {
    curl --silent --show-error --fail --noproxy '*' "http://127.0.0.1:$PORT$1" "${@:2}"
}

# name_program PROGRAM NAME: ./NAME runs it, as a process of that name.
name_program() {
    ln -s "$(command -v "$1")" "$2"
}

redis() {
    redis-cli -e -p "$PORT" "$@"
}

# serve_redis [OPTION]...
serve_redis() {
    choose_port
    name_program redis-check-rdb redis-server
    serve redis ./redis-server --bind 127.0.0.1 --port "$PORT" --save '' \
        --enable-debug-command local "$@"
    LOAD=(tcp "$PORT" $'GET price\r\n')
}

# load_with_sql STATEMENT: one that gives a single row.
load_with_sql() {
    LOAD=(pipe "$1;" "$POSTGRES_BIN/psql" -XqAt -v ON_ERROR_STOP=1 -h "$SCRATCH/postgres" postgres nobody)
}

# serve_postgres [OPTION]...: on a Unix socket.
serve_postgres() {
    start_postgres -c jit=off "$@"
    SERVER=$POSTGRES
    sql -c 'CREATE TABLE accounts AS SELECT 0 AS balance'
    load_with_sql 'UPDATE accounts SET balance = balance + 1 RETURNING balance'
}

# serve_nginx [DIRECTIVES]: for its server block. WORKER is its one worker.
serve_nginx() {
    choose_port
    echo ok >browse
    cat >nginx.conf <<END
daemon off;
pid nginx.pid;
events {}
http {
    $(printf '%s_temp_path temporary; ' client_body proxy fastcgi uwsgi scgi)
    access_log access.log;
    log_format padded '\$request $(printf %02000d 0)';
    server { listen 127.0.0.1:$PORT; root .; ${1:-} }
}
END
    serve nginx nginx -p "$SCRATCH" -c nginx.conf -e stderr
    find_worker
}

find_worker() {
    wait_until get /browse --output /dev/null
    WORKER=$(pgrep -nP "$SERVER")
}

# serve_gunicorn [OPTION]...: WORKER is its one worker. LAUNCHER may hold a command to run it under.
serve_gunicorn() {
    choose_port
    serve gunicorn "${LAUNCHER[@]}" /usr/bin/gunicorn --bind "127.0.0.1:$PORT" --pythonpath "$APPS" \
        "$@" shop:app
    find_worker
}

serve_asyncio() {
    choose_port
    serve asyncio "$PYTHON" "$APPS/loop.py" "$PORT"
}

serve_node() {
    choose_port
    serve node /usr/bin/node "$APPS/shop.js" "$PORT"
}

# serve_jvm [LIVE OBJECTS]
serve_jvm() {
    choose_port
    serve jvm java -Xmx1g -XX:+PerfDisableSharedMem -Dsun.net.httpserver.nodelay=true \
        -cp "$BUILD/tests/workloads/java-shop" Shop "$PORT" "${1:-0}"
}

serve_go() {
    choose_port
    serve go go-shop "$PORT"
}

# serve_tokio [WORKERS]
serve_tokio() {
    choose_port
    serve tokio tokio-shop "$PORT" "${1:-2}"
    LOAD=(tcp "$PORT" $'browse\n')
}

PEER_PATTERN='inventory|127\.0\.9\.2'

# An HTTP server for others to call: a process named "inventory". Sets PEER and PEER_ADDRESS.
serve_peer() {
    choose_port
    name_program "$PYTHON" inventory
    serve inventory ./inventory -m http.server --bind 127.0.9.2 "$PORT"
    PEER=$SERVER
    PEER_ADDRESS=127.0.9.2:$PORT
}
