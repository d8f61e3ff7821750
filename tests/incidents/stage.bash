# What the incidents and the healthy runs share: a client's load, a recording, and the kept files.

INCIDENT_SOURCES=$REPOSITORY/tests/incidents
PYTHON=/usr/bin/python3
KEPT=$(realpath -m "${KEPT:-$BUILD/incidents}")
export PYTHONDONTWRITEBYTECODE=1

# shellcheck source=../lib/cgroups.bash
source "$REPOSITORY/tests/lib/cgroups.bash"
# shellcheck source=../lib/postgres.bash
source "$REPOSITORY/tests/lib/postgres.bash"
# shellcheck source=servers.bash
source "$INCIDENT_SOURCES/servers.bash"

# record PID... [ATTACH OPTION]...
record() {
    dial9ctl attach --session stage "$@" >/dev/null
}

keep_trace() {
    dial9ctl snapshot stage -o "$KEPT/$1.d9" >snapshot.out 2>snapshot.err
}

# start_clients COUNT PAUSE_MS: they make the request in LOAD, which holds client.py's last arguments.
start_clients() {
    start clients "$PYTHON" "$INCIDENT_SOURCES/client.py" "$1" "$2" "${LOAD[@]}"
    CLIENTS=$STARTED_PID
    wait_until test -s clients.out
}

# Their requests are then in clients.out.
stop_clients() {
    stop "$CLIENTS"
}

# run_clients SECONDS COUNT PAUSE_MS
run_clients() {
    start_clients "$2" "$3"
    sleep "$1"
    stop_clients
}

clear_stage() {
    (($? == 0)) || tail -vn 5 ./*.err >&2
    stop_postgres
    close_scratch
}

# on_stage NAME COMMAND...: runs it with a daemon of its own, to write NAME.d9 and NAME.json anew.
# A failure leaves no NAME.json, and does not end the caller. `||` would turn errexit off within.
on_stage() {
    require_root
    echo "$1" >&2
    mkdir -p "$KEPT"
    rm -f "$KEPT/$1".*
    set +e
    (
        set -e
        open_scratch
        trap clear_stage EXIT
        start_daemon
        "${@:2}"
    )
    set -e
}
