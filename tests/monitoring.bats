#!/usr/bin/env bats
# list, status, metrics and doctor; the man pages and the completion; and record's private daemon.

load lib/helpers

# Budgets that any disk can hold, for doctor's sake.
setup() {
    open_test
    printf '[daemon]\nmax-disk = 64M\nmax-snapshot-disk = 16M\n' >dial9d.conf
    start_daemon
}

# answer_with FILTER: for one request, a stand-in on canned.sock gives the daemon's status, so changed.
answer_with() {
    dial9ctl status --json | jq -c ".ok = true | $1" >canned.json
    rm -f canned.sock
    # shellcheck disable=SC2016
    start canned sh -c 'exec nc -lU "$PWD/canned.sock" <canned.json'
    wait_until grep -q " 00010000 .* $SCRATCH/canned.sock$" /proc/net/unix
}

fits_the_terminal() {
    assert [ "$(wc -L <<<"$output")" -le 100 ]
}

# metric SERIES: its value in metrics.prom.
metric() {
    awk -v series="$1" '$1 == series { print $2 }' metrics.prom
}

# diagnose STATUS [COMMAND PREFIX]...: runs doctor, and wants a fix with each problem.
diagnose() {
    local status=0
    "${@:2}" dial9ctl doctor --config dial9d.conf --json >doctor.json || status=$?
    assert_equal "$status" "$1"
    check 'input | each(15; .checks[]; (.fix != null) == (.outcome | IN("failed", "warning")))' doctor.json
}

# verdict_is CHECK PATTERN: matches "OUTCOME: DETAIL; FIX".
verdict_is() {
    assert_regex "$(jq -r --arg name "$1" \
        '.checks[] | select(.name == $name) | "\(.outcome): \(.detail); \(.fix)"' doctor.json)" "^$2"
}

# with_file PATH TEXT COMMAND...: the command alone sees that text there, in an empty directory.
with_file() {
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount -t tmpfs none "${0%/*}" && echo "$1" >"$0" && shift && exec "$@"' "$@"
}

commands() {
    dial9ctl --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }'
}

# mentions PAGE WORD...
mentions() {
    local text word
    text=$(groff -man -Tascii -P-cbou -rLL=1000n "$REPOSITORY/docs/man/$1")
    assert [ $# -gt 5 ]
    for word in "${@:2}"; do
        grep -Eq -- "(^|[^-a-z])$word([^-a-z]|$)" <<<"$text" || fail "$1 does not mention $word"
    done
}

# completions WORD...: what Tab offers for the last word.
completions() {
    # shellcheck source=/dev/null
    source "$REPOSITORY/completion/dial9ctl.bash"
    # shellcheck disable=SC2034
    local COMP_WORDS=(dial9ctl "$@") COMP_CWORD=$# COMPREPLY
    _dial9ctl dial9ctl "${*: -1}" || true
    echo "${COMPREPLY[*]}"
}

@test "list and status show selectors, owners, rings and budgets within 100 columns" {
    start_ticker
    attach --in-memory 1M
    dial9ctl attach --session pods --trigger crash --cgroup "/absent.slice/$(printf 'pod%.0s' {1..40})"
    run -0 dial9ctl list
    assert_line --regexp "^test +recording +$WORKLOAD +root .* RAM$"
    assert_line --regexp '^pods +recording +cgroup=/absent.slice/pod'
    fits_the_terminal
    run -0 dial9ctl status
    assert_line --regexp 'Disk .* of 64.0 MiB'
    assert_line --regexp '^pods .*% of 2% +0$'
    fits_the_terminal
}

@test "status, metrics and doctor pass on trouble, and kinds of loss that they do not know" {
    start_ticker
    attach
    trouble='.daemon.losses.novel = 1234 | .daemon.version = "9\"\\\n" | .daemon.notices = ["No wakers."]
        | .sessions[0] |= (.error = "disk \u001b[2J full" | .overhead.shedding = "timeline")'
    answer_with "$trouble"
    run -0 dial9ctl status --socket canned.sock
    assert_line --regexp 'Losses .*novel 1,234'
    assert_line --partial 'test cannot write: disk \x1b[2J full'
    assert_line --partial 'test is shedding timeline'

    answer_with "$trouble"
    dial9ctl metrics --socket canned.sock -o metrics.prom
    promtool check metrics <metrics.prom
    assert_equal "$(metric 'dial9_losses_total{kind="novel"}')" 1234
    assert_equal "$(metric 'dial9_session_write_failing{session="test"}')" 1
    assert_equal "$(metric 'dial9_session_shedding{session="test",level="timeline"}')" 1
    assert grep -qF 'dial9_build_info{version="9\"\\\\x0a"} 1' metrics.prom

    answer_with "$trouble"
    diagnose 1 env DIAL9_SOCKET=canned.sock
    verdict_is version 'failed: dial9d is 9'
    verdict_is writing 'failed: test: disk'
    verdict_is losses 'warning: .*novel 1,234'
    verdict_is shedding 'warning: test: timeline'
    verdict_is notices 'warning: No wakers'
}

@test "a failed reload shows in status, metrics and doctor" {
    printf '[daemon]\nmax-disk = plenty\n' >dial9d.conf
    kill -HUP "$DAEMON"
    wait_until status_is .daemon.config_error
    run -0 dial9ctl status
    assert_line --regexp 'Reload failed .*dial9d.conf:2'
    fits_the_terminal
    run -0 dial9ctl metrics
    assert_line 'dial9_config_reload_failed 1'
    diagnose 1
    verdict_is config 'failed: dial9d.conf:2'
    verdict_is reload 'failed: .*dial9d.conf:2'
}

@test "list --snapshots names the file that a trigger saved" {
    start_ticker
    attach --trigger crash --look-forward 0
    let_switch
    kill -ABRT "$WORKLOAD"
    wait_until status_is '.daemon.snapshot_bytes > 0'
    run -0 dial9ctl list --snapshots
    assert_line --regexp "^$(basename data/snapshots/*.d9) .* crash: "
    fits_the_terminal
}

@test "promtool accepts the metrics with no session, a live one and one of an earlier run" {
    set -o pipefail
    dial9ctl metrics | promtool check metrics
    start_ticker
    attach
    let_switch
    dial9ctl metrics | promtool check metrics
    dial9ctl detach test
    stop_daemon
    start_daemon
    dial9ctl metrics | tee metrics.prom | promtool check metrics
    assert_equal "$(metric 'dial9_session_state{session="test",state="ended"}')" 1
}

@test "the metrics count the kernel's switches, in seconds and cumulative buckets" {
    start_ticker
    first=$(kernel_switches "$WORKLOAD")
    began=$(date +%s.%N)
    attach
    let_switch 100
    dial9ctl detach test
    switches=$(($(kernel_switches "$WORKLOAD") - first))
    dial9ctl metrics --json >metrics.json
    # shellcheck disable=SC2016
    check '[input.metrics[].samples[]] as $samples
        | def values($name): [$samples[] | select(.name == "dial9_session_" + $name) | .value];
        values("run_queue_delay_seconds_count")[0] as $count | ($count | between(80; $switches + 5)),
        (values("run_queue_delay_seconds_bucket") | equals(sort), (last | equals($count))),
        (values("thread_seconds_total") | add | between(0.001; (now - $began) * $threads))' \
        metrics.json --argjson switches "$switches" --argjson began "$began" \
        --argjson threads "$(awk '/^Threads/ { print $2 }' "/proc/$WORKLOAD/status")"
}

@test "metrics -o replaces the file, and leaves it alone if the daemon is gone" {
    echo old >metrics.prom
    ln metrics.prom being-read
    dial9ctl metrics -o metrics.prom
    assert_equal "$(<being-read)" old
    stop_daemon
    refuses 1 'not running' dial9ctl metrics -o metrics.prom
    assert_equal "$(metric dial9_attached)" 0
}

@test "the manual lists every metric, and promtool accepts its alerts" {
    start_ticker
    attach
    for name in $(dial9ctl metrics --json | jq -r '.metrics[].name | sub("^dial9_(session_)?"; "")'); do
        assert grep -qF "\`$name\`" "$REPOSITORY/docs/monitoring.md"
    done
    # shellcheck disable=SC2016
    sed -n '/^```yaml/,/^```$/{/^```/!p}' "$REPOSITORY/docs/monitoring.md" >alerts.yml
    run -0 promtool check rules alerts.yml
    assert_output --regexp '[1-9][0-9]* rules found'
}

@test "doctor passes on a host that records, and says what it cannot check without the daemon" {
    diagnose 0
    verdict_is tracepoints ok
    verdict_is bpf_helpers ok
    stop_daemon
    run -1 dial9ctl doctor --config dial9d.conf
    assert_line --regexp '^daemon +failed +dial9d is not running'
    assert_line --regexp '^ +fix: .*systemctl'
    assert_line --regexp '^losses +unchecked +needs the daemon'
    fits_the_terminal
}

@test "doctor looks for every tracepoint that the BPF programs use" {
    names=$(sed -n 's|^SEC("tp_btf/\(.*\)")|\1|p' "$REPOSITORY"/bpf/*.c)
    assert_regex "$names" sched_switch
    for name in $names; do
        assert grep -q "\"$name\"" "$REPOSITORY/lib/kernel_needs.c"
    done
}

@test "doctor tells an ordinary user which group to join" {
    chgrp daemon "$DIAL9_SOCKET"
    chmod 660 "$DIAL9_SOCKET"
    diagnose 1 as_nobody
    verdict_is socket 'failed: .*usermod -aG daemon'
    verdict_is bpf_loading 'unchecked: needs root'
    verdict_is tracepoints ok
    refuses 1 'join the dial9 group' as_nobody dial9ctl list
}

@test "doctor finds what is wrong with the host" {
    diagnose 1 unshare --pid --fork
    verdict_is pid_namespace failed
    diagnose 1 unshare --time --fork
    verdict_is time_namespace failed
    diagnose 1 with_file /sys/kernel/security/lockdown 'none integrity [confidentiality]'
    verdict_is lockdown 'failed: .*lockdown=integrity'
    diagnose 1 setarch i686
    verdict_is architecture 'failed: i686'
    diagnose 1 with_file /sys/kernel/btf/vmlinux ''
    verdict_is btf 'failed: .*CONFIG_DEBUG_INFO_BTF'
    verdict_is tracepoints unchecked
    diagnose 1 with_file /proc/sys/kernel/perf_event_max_sample_rate 50
    verdict_is sample_rate 'failed: .*50 Hz.* 99'
    diagnose 0 with_file /sys/devices/system/clocksource/clocksource0/current_clocksource hpet
    verdict_is clock_source 'warning: hpet'
}

@test "doctor finds a misspelt key, and a budget that the disk cannot hold" {
    printf '[daemon]\nmax-disk = 1000T\nmax-agee = 1d\n' >dial9d.conf
    kill -HUP "$DAEMON"
    wait_until status_is '.daemon.max_disk_bytes > 1e15'
    diagnose 1
    verdict_is config "failed: dial9d.conf:3: unknown key 'max-agee'"
    verdict_is disk_space 'failed: .*1000 TiB.*max-disk'
}

@test "the man pages are free of warnings, and mention every command, option and key" {
    run -0 groff -man -ww -z "$REPOSITORY"/docs/man/*.[158]
    assert_output ''
    options() { grep -oP '^ +(-\w, )?\K--[-a-z0-9]+' | sort -u; }
    # shellcheck disable=SC2046,SC2207
    {
        mentions dial9ctl.1 $(commands) $(commands | xargs -n1 dial9ctl help | options)
        for command in $(completions fleet ''); do
            fleet+=("fleet $command" $(dial9ctl fleet "$command" --help | options))
        done
        mentions dial9ctl.1 "${fleet[@]}"
        mentions dial9d.8 $(dial9d --help | options)
        mentions dial9d.conf.5 $(grep -oP '\{KEY\("\K[^"]+' "$REPOSITORY/lib/config/config.c")
        mentions dial9d.conf.5 $(dial9ctl attach --help | options | cut -c3- | grep -vxE 'json|help')
    }
}

@test "completion offers commands, options, sessions and files" {
    dial9ctl attach --session "rule-1" --name absent-program
    touch rule.d9
    assert_equal "$(completions '')" "$(commands | xargs)"
    assert_equal "$(completions --socket elsewhere me)" metrics
    assert_equal "$(completions attach --look)" '--look-back --look-forward'
    assert_equal "$(completions metrics --o)" --output
    assert_equal "$(completions fleet f)" 'findings fetch'
    assert_equal "$(completions fleet diff --base-l)" --base-label
    assert_equal "$(completions detach '')" rule-1
    assert_equal "$(completions --socket = absent.sock detach '')" ''
    assert_equal "$(completions report rule)" 'rule.d9 rule-1'
    assert_equal "$(completions snapshot rule-1 -o rule)" rule.d9
    assert_equal "$(completions report --last '')" ''
    assert_equal "$(completions ship --s3)" '--s3 --s3-endpoint --s3-region'
    mkdir rule.debug
    assert_equal "$(completions report --debug-dir rule)" rule.debug
}

@test "completion runs nothing that a name holds" {
    # shellcheck disable=SC2016
    name='$(touch expanded)'
    touch "$name"
    answer_with ".sessions = [{name: \"$name\"}, {name: \"plain\"}]"
    assert_equal "$(completions detach --socket canned.sock '')" plain
    assert_equal "$(completions verify '$')" "$name"
    assert [ ! -e expanded ]
}

@test "record offers nothing that needs the service" {
    for option in --all --unit=a --trigger=crash --in-memory=1M; do
        refuses 2 'unknown option' dial9ctl record "$option" -o trace.d9 -- true
    done
}

@test "record's daemon has a config of its own, with no budget to cut the trace short" {
    # shellcheck disable=SC2016
    TMPDIR=$SCRATCH dial9ctl record -o trace.d9 -- sh -c \
        'dial9ctl status --json --socket dial9-record-*/socket >private.json; cp dial9-record-*/config .'
    check 'input.daemon.max_disk_bytes | at_least(1e15)' private.json
    assert grep -Eq '^max-age = [0-9]{18}ns' config
}

@test "record is not put off by the host's config or drop-ins" {
    with_file /etc/bad.conf '[session]' sh -c 'mkdir -p /etc/dial9/dial9d.conf.d &&
        cp /etc/bad.conf /etc/dial9/dial9d.conf && cp /etc/bad.conf /etc/dial9/dial9d.conf.d &&
        ! dial9d --check-config && dial9ctl record -o trace.d9 -- sleep 0.1'
    dial9ctl verify trace.d9
}

@test "record --json describes the file, and leaves standard output to a command" {
    start_ticker
    dial9ctl record --json -o trace.d9 --duration 200ms -p "$WORKLOAD" >result.json
    check "input | (.bytes | equals($(stat -c %s trace.d9))), (.events | at_least(1))" result.json
    run -0 --separate-stderr dial9ctl record --json -o trace.d9 -- echo hello
    assert_output hello
    # shellcheck disable=SC2154
    assert_equal "$(jq -r .path <<<"$stderr")" trace.d9
}

@test "record waits for a FIFO's reader, and Ctrl-C gives up and keeps the trace" {
    mkfifo pipe
    start recorder env TMPDIR="$SCRATCH" dial9ctl record -o pipe -- sleep 0.1
    wait_until grep -q 'waiting for a reader' recorder.err
    cat pipe >trace.d9
    finish "$STARTED_PID"
    dial9ctl verify trace.d9

    start recorder env TMPDIR="$SCRATCH" dial9ctl record -o pipe -- sleep 0.1
    wait_until grep -q 'waiting for a reader' recorder.err
    status=0
    stop "$STARTED_PID" INT || status=$?
    assert_equal "$status" 1
    dial9ctl verify "$(sed -n 's/.* is kept in //p' recorder.err)"
}
