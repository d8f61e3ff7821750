# Declares, plants and scores incidents. docs/incidents.md says how to add one.

# shellcheck source=stage.bash
source "$REPOSITORY/tests/incidents/stage.bash"

INCIDENTS=()
declare -gA GROUP_OF TRUTH_OF STATES_OF PATTERN_OF RUNTIME_PATTERN_OF

# incident NAME TRUTH STATES PATTERN [RUNTIME PATTERN]: the function NAME plants it. The cause must be
# in one of STATES, and the text must match PATTERN. The last is what only a runtime's frames can name.
incident() {
    INCIDENTS+=("$1")
    GROUP_OF[$1]=$(basename "$(dirname "${BASH_SOURCE[1]}")")
    TRUTH_OF[$1]=$2
    STATES_OF[$1]=$3
    PATTERN_OF[$1]=$4
    RUNTIME_PATTERN_OF[$1]=${5:-}
}

# spike COMMAND...: runs it amid a steady, light load. What it prints goes to planted.out.
spike() {
    start_clients 3 15
    sleep 2.5
    PLANTED_FROM=$EPOCHREALTIME
    "$@" >planted.out
    PLANTED_UNTIL=$EPOCHREALTIME
    sleep 1
    stop_clients
}

# blame [ID]...: the processes or threads where the time went; by default the one in planted.out.
blame() {
    BLAMED=${*:-$(<planted.out)}
}

# strike COMMAND...: the usual incident, in which SERVER alone is recorded and is to blame.
strike() {
    record "$SERVER"
    spike "$@"
    blame "$SERVER"
}

# pause PID [COMMAND]...: stops a process for a second, and runs the command meanwhile.
pause() {
    kill -STOP "$1"
    "${@:2}" &
    sleep 1
    kill -CONT "$1"
    wait $!
}

plant() {
    "$1"
    keep_trace "$1"
    jq -s --argjson from "$PLANTED_FROM" --argjson until "$PLANTED_UNTIL" --arg blamed "$BLAMED" \
        -f "$INCIDENT_SOURCES/spike.jq" clients.out >spike.json
    mv spike.json "$KEPT/$1.json"
}

# score NAME: asks `why` about the kept trace, keeps its answers, and prints the verdict as JSON.
score() {
    local kept=$KEPT/$1
    jq -n --arg name "$1" --arg group "${GROUP_OF[$1]}" --arg truth "${TRUTH_OF[$1]}" \
        --arg states "${STATES_OF[$1]}" --arg pattern "${PATTERN_OF[$1]}" \
        --arg runtime_pattern "${RUNTIME_PATTERN_OF[$1]}" '$ARGS.named' |
        if [[ -e $kept.json ]]; then
            local why=(dial9ctl why "$kept.d9" --top 1 --at "$(jq -r .at "$kept.json")")
            "${why[@]}" >"$kept.why.txt"
            "${why[@]}" --json >"$kept.why.json"
            jq -c --slurpfile spike "$kept.json" --slurpfile why "$kept.why.json" \
                --rawfile text "$kept.why.txt" -f "$INCIDENT_SOURCES/score.jq"
        else
            jq -c '.verdict = "not planted"'
        fi
}

for family in "$INCIDENT_SOURCES"/{planted,held_out}/*.bash; do
    # shellcheck source=/dev/null
    [[ ! -e $family ]] || source "$family"
done
