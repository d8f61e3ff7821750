# Limits for a started process, under cgroup v1 or v2. close_scratch removes the cgroups.

# new_cgroup CONTROLLER: sets CGROUP to its directory and CGROUP_NAME to its name. Under v1 it lies
# within the caller's own, whose limits still hold. Under v2 only the root may have both processes
# and children.
new_cgroup() {
    local parent mounted own=
    if read -r parent mounted < <(findmnt -n -f -t cgroup -O "$1" -o TARGET,FSROOT); then
        own=$(sed -En "s/^[0-9]+:([^:]*,)?$1(,[^:]*)?://p" /proc/self/cgroup)
        parent+=${own#"${mounted%/}"}
    else
        parent=$(findmnt -n -f -t cgroup2 -o TARGET)
        grep -qw "$1" "$parent/cgroup.subtree_control" || echo "+$1" >"$parent/cgroup.subtree_control"
    fi
    CGROUP=${parent%/}/${SCRATCH##*/}
    # shellcheck disable=SC2034  # read by the tests
    CGROUP_NAME=${own%/}/${SCRATCH##*/}
    mkdir "$CGROUP"
    defer rmdir "$CGROUP"
    defer wait_until cgroup_is_empty "$CGROUP"
}

cgroup_is_empty() {
    ! grep -qs . "$1/cgroup.procs"
}

# limit_cpu PID [PERIOD_US]: to 10 ms of every period, which is 100 ms by default.
limit_cpu() {
    new_cgroup cpu
    if [[ -e $CGROUP/cpu.max ]]; then
        echo 10000 "${2:-100000}" >"$CGROUP/cpu.max"
    else
        echo "${2:-100000}" >"$CGROUP/cpu.cfs_period_us"
        echo 10000 >"$CGROUP/cpu.cfs_quota_us"
    fi
    echo "$1" >"$CGROUP/cgroup.procs"
}

# limit_memory PID SIZE: of what it takes from now on, the page cache included.
limit_memory() {
    new_cgroup memory
    if [[ -e $CGROUP/memory.max ]]; then
        echo "$2" >"$CGROUP/memory.max"
    else
        echo "$2" >"$CGROUP/memory.limit_in_bytes"
    fi
    echo "$1" >"$CGROUP/cgroup.procs"
}
