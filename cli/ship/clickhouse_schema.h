/* The fleet's tables, which docs/fleet.md describes. */
#pragma once

#include <stddef.h>

typedef struct SchemaColumn {
    const char *name;
    const char *type;
} SchemaColumn;

/*
 * A row that is sent again has the same `order`, so FINAL reads one of the two. FINAL works within
 * a shard, so `shard_by` must follow from what was recorded as well.
 */
typedef struct SchemaTable {
    const char *name;
    const SchemaColumn *columns; /* ends with {0}, and only grows */
    const char *order;
    const char *version; /* of rows that are the same, the one with the largest stays */
    const char *shard_by;
    const char *aged_by;
    unsigned extra_days;   /* for which it outlasts the TTL */
    const char *partition; /* a day, or NULL */
} SchemaTable;

#define SCHEMA_TABLE_COUNT 3

extern const SchemaTable schema_tables[SCHEMA_TABLE_COUNT];

/* The last of the columns for turns, which a table lacks until `fleet init` has added them. */
#define LAST_TURN_COLUMN "stall_lost_ns"

/* Under a cluster, the table that holds a server's own rows has this after its name. */
#define LOCAL_SUFFIX "_local"
