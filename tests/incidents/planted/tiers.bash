# Incidents behind three tiers, all recorded: nginx, gunicorn and PostgreSQL.

incident tiers_slow_query "A slow query takes gunicorn's only worker" running \
    'ExecAgg|ExecutorRun|ExecScan|ExecMakeTableFunctionResult|PortalRun'
tiers_slow_query() {
    strike_tiers /report 1
}

incident tiers_row_lock 'A handler sleeps with a row locked' sleeping 'nanosleep|slept' call_gateway
tiers_row_lock() {
    strike_tiers /pay_by_gateway 4 --threads 4
}

incident tiers_pool 'A handler sleeps with the only pooled connection' sleeping 'nanosleep|slept' \
    call_gateway
tiers_pool() {
    strike_tiers /pay_by_gateway 1 --threads 4
}

# strike_tiers PATH CONNECTIONS [GUNICORN OPTION]...
strike_tiers() {
    serve_postgres -c work_mem=256MB
    serve_gunicorn --env "POOL_SIZE=$2" "${@:3}"
    local gunicorn=$SERVER
    serve_nginx "location / { proxy_pass http://127.0.0.1:$PORT; }"
    # shellcheck disable=SC2034  # read by start_clients
    LOAD=(http "$PORT" /pay)
    record "$SERVER" "$gunicorn" "$POSTGRES"
    spike get "$1"
    blame
}
