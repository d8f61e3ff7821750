/* One database of a ClickHouse server, over its HTTP interface. */
#pragma once

#include "lib/base/error.h"

#include <inttypes.h>
#include <jansson.h>

typedef struct ClickHouse ClickHouse;

/*
 * Checks the URL, and sends nothing. Its `database` parameter defaults to "dial9", and any others
 * go to the server as settings. `ca_file` may be NULL.
 */
ClickHouse *clickhouse_open(const char *url, const char *ca_file, GError **error);
void clickhouse_free(ClickHouse *clickhouse);

/* The server and database, without secrets. */
const char *clickhouse_address(const ClickHouse *clickhouse);

/* The database's name, which needs no quoting in SQL. */
const char *clickhouse_database(const ClickHouse *clickhouse);

bool clickhouse_create_database(ClickHouse *clickhouse, GError **error);

/* Text from outside gets into a statement only through sql_literal(). */
bool clickhouse_execute(ClickHouse *clickhouse, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* An array with an object for each row. */
json_t *clickhouse_select(ClickHouse *clickhouse, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

bool clickhouse_has_column(ClickHouse *clickhouse, const char *table, const char *column,
                           bool *has_column, GError **error);

/* Takes an array of objects. True means that every shard has stored its part. */
bool clickhouse_insert(ClickHouse *clickhouse, const char *table, const json_t *rows,
                       GError **error);

/* A string literal, in which all but letters and digits is escaped. */
char *sql_literal(const char *bytes);

/* Sums of nanoseconds must stay below this, which is 285 years, to fit 63 bits. */
#define SQL_MAX_SUM "9e18"

/* Fails the query, with ERROR_LIMIT, where sum() would wrap around in silence. */
#define SQL_SUM(value)                                                                             \
    "toUInt64(sum(" value ") + throwIf(sum(toFloat64(" value ")) > " SQL_MAX_SUM "))"

/* Servers differ in whether they put 64-bit numbers in quotes. */
int64_t cell_number(const json_t *cell);
int64_t row_number(const json_t *row, const char *column);
const char *row_text(const json_t *row, const char *column); /* never NULL */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClickHouse, clickhouse_free)
