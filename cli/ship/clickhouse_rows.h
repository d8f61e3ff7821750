/* Turns what is shipped into rows of the tables in clickhouse_schema.c. */
#pragma once

#include "cli/ship/ship_file.h"
#include "cli/ship/stack_rows.h"

/* These append objects to the array `rows`. `has_turns` says whether the table has their columns.
 */
void rows_add_digest(json_t *rows, const ShipFile *file, StackRows *stacks, bool has_turns);
void rows_add_snapshot(json_t *rows, const ShipFile *file);
