# Incidents in MariaDB, which has a thread for each connection.

incident mariadb_table_lock 'A session sleeps with a table locked' sleeping \
    'Item_func_sleep|Interruptible_wait'
mariadb_table_lock() {
    serve_mariadb
    strike_mariadb 'LOCK TABLES orders WRITE; DO SLEEP(1); UNLOCK TABLES'
}

incident mariadb_alter '`ALTER TABLE` copies a table, and keeps writers out' running \
    'mysql_alter_table|Sql_cmd_alter_table'
mariadb_alter() {
    serve_mariadb
    maria 'INSERT INTO orders SELECT seq FROM seq_1_to_200000'
    strike_mariadb 'ALTER TABLE orders MODIFY n BIGINT, ALGORITHM = COPY'
}

# strike_mariadb STATEMENTS: the thread that runs them is to blame, and prints its own ID.
strike_mariadb() {
    strike maria "SELECT tid FROM information_schema.processlist WHERE id = connection_id(); $1"
    blame
}
