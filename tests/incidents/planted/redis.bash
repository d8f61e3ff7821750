# Incidents in Redis, whose one loop serves every client.

incident redis_keys '`KEYS` walks 1.5 million keys' running keysCommand
redis_keys() {
    serve_redis
    redis DEBUG POPULATE 1500000 >/dev/null
    strike redis KEYS '*:*99999'
}

incident redis_lua 'A Lua script keeps the loop' running 'evalCommand|evalGenericCommand|luaCallFunction'
redis_lua() {
    serve_redis
    strike redis EVAL 'for i = 1, 2e8 do end' 0
}

incident redis_fork '`BGSAVE` forks a large heap' running 'redisFork|\bfork\b|copy_page_range'
redis_fork() {
    serve_redis
    redis DEBUG POPULATE 500000 key 4000 >/dev/null
    strike redis BGSAVE
}

incident redis_flush '`FLUSHALL` frees 2 million keys' running 'flushallCommand|flushAllData|emptyData'
redis_flush() {
    serve_redis
    redis DEBUG POPULATE 2000000 >/dev/null
    strike redis FLUSHALL SYNC
}

incident redis_sleep '`DEBUG SLEEP` sleeps in the loop' sleeping debugCommand
redis_sleep() {
    serve_redis
    strike redis DEBUG SLEEP 1
}

incident redis_stopped 'A signal stops the server' stopped 'stopped|SIGSTOP|to be resumed'
redis_stopped() {
    serve_redis
    strike pause "$SERVER"
}

incident redis_neighbour 'An unrecorded real-time job takes its CPU' runnable batchjob
redis_neighbour() {
    serve_redis
    local cpu
    cpu=$(awk '/^Cpus_allowed_list/ { print $NF }' FS='[\t,-]' /proc/self/status)
    taskset --all-tasks --pid --cpu-list "$cpu" "$SERVER" >/dev/null
    name_program "$PYTHON" batchjob
    # The shell has the CPU just before the job and just after it, and is not to blame.
    strike chrt --fifo 20 taskset --cpu-list "$cpu" sh -c './batchjob -c "$0"; exit' 'import time
end = time.monotonic() + 0.5
while time.monotonic() < end: pass'
}
