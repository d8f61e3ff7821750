# Incidents in PostgreSQL. The backend that is to blame prints its own PID.

incident postgres_row_lock 'A transaction sleeps with a row locked' sleeping pg_sleep
postgres_row_lock() {
    serve_postgres
    strike_postgres -c 'UPDATE accounts SET balance = 0' -c "DO 'BEGIN PERFORM pg_sleep(1); END'"
}

incident postgres_idle_transaction 'An unrecorded client idles with a row locked' sleeping '\bpsql\b'
postgres_idle_transaction() {
    serve_postgres
    strike_postgres -c 'UPDATE accounts SET balance = 0' -c '\! sleep 1'
}

incident postgres_create_index '`CREATE INDEX` keeps writers out of a table' running \
    'DefineIndex|index_build|btbuild'
postgres_create_index() {
    serve_postgres -c max_parallel_maintenance_workers=0 -c maintenance_work_mem=256MB -c autovacuum=off
    sql -c 'CREATE UNLOGGED TABLE orders AS SELECT n FROM generate_series(1, 700000) n'
    load_with_sql 'INSERT INTO orders VALUES (0) RETURNING n'
    strike_postgres -c 'CREATE INDEX ON orders (md5(n::text))'
}

# strike_postgres PSQL OPTION...: runs their statements as one transaction.
strike_postgres() {
    strike sql --single-transaction -c 'SELECT pg_backend_pid()' "$@"
    blame
}
