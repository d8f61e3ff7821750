#include "cli/ship/clickhouse_schema.h"

#define STATE "Enum8('running' = 1, 'runnable' = 2, 'sleeping' = 3, 'blocked' = 4, 'stopped' = 5)"
#define SEVERITY "Enum8('info' = 0, 'warning' = 1, 'critical' = 2)"
#define EACH(type) "Array(" type ")"
#define DAY "toDate(time, 'UTC')"

/* clang-format off */
#define ORIGIN_COLUMNS          \
    {"time", "DateTime"},       \
    {"service", "String"},      \
    {"host", "String"},         \
    {"boot_id", "String"},      \
    {"session", "String"},      \
    {"start_ns", "Int64"},      \
    {"duration_ns", "UInt64"},  \
    {"wall_offset_ns", "Int64"},\
    {"key", "String"}
/* clang-format on */

/* All of a digest is in one row, so that it arrives whole or not at all. */
static const SchemaColumn digest_columns[] = {
    ORIGIN_COLUMNS,
    {"id", "UInt64"},
    {"is_copy", "UInt8"},
    {"labels.key", EACH("String")},
    {"labels.value", EACH("String")},

    {"running_ns", "UInt64"},
    {"runnable_ns", "UInt64"},
    {"sleeping_ns", "UInt64"},
    {"blocked_ns", "UInt64"},
    {"unknown_ns", "UInt64"},
    {"switches", "UInt64"},
    {"samples", "UInt64"},
    {"longest_delay_ns", "UInt64"},
    {"delays.up_to_ns", EACH("UInt64")},
    {"delays.count", EACH("UInt64")},

    {"sums.thread", EACH("String")},
    {"sums.state", EACH(STATE)},
    {"sums.is_stall", EACH("UInt8")},
    {"sums.stack", EACH("UInt64")},
    {"sums.ns", EACH("UInt64")},
    {"sums.count", EACH("UInt64")},

    {"stalls.pid", EACH("UInt32")},
    {"stalls.tid", EACH("UInt32")},
    {"stalls.thread", EACH("String")},
    {"stalls.state", EACH(STATE)},
    {"stalls.start_ns", EACH("Int64")},
    {"stalls.duration_ns", EACH("UInt64")},
    {"stalls.is_whole", EACH("UInt8")},
    {"stalls.stack", EACH("UInt64")},
    {"stalls.waker_tid", EACH("UInt32")},
    {"stalls.waker", EACH("String")},
    {"stalls.waker_stack", EACH("UInt64")},

    /*
     * These run beside `stalls`, or are empty. As members of it they would make the server refuse
     * each row that lacks them, and so every host would have to be upgraded at once.
     */
    {"stall_kinds", EACH("String")},
    {"stall_usual_ns", EACH("UInt64")},
    {LAST_TURN_COLUMN, EACH("UInt64")},

    {"findings.kind", EACH("String")},
    {"findings.severity", EACH(SEVERITY)},
    {"findings.function", EACH("String")},
    {"findings.message", EACH("String")},
    {"findings.lost_ns", EACH("UInt64")},
    {"findings.count", EACH("UInt64")},
    {"findings.pid", EACH("UInt32")},
    {"findings.tid", EACH("UInt32")},
    {"findings.start_ns", EACH("Int64")},
    {"findings.duration_ns", EACH("UInt64")},
    {"findings.stack", EACH("UInt64")},
    {0},
};

static const SchemaColumn stack_columns[] = {
    {"hash", "UInt64"},
    {"frames", EACH("String")},
    {"function", "String"},
    {"last_seen", "DateTime"},
    {0},
};

static const SchemaColumn snapshot_columns[] = {
    ORIGIN_COLUMNS,
    {"pid", "UInt32"},
    {"reason", "String"},
    {0},
};

/* A stack is sent once a day, so digests up to a day younger than its last_seen refer to it. */
const SchemaTable schema_tables[SCHEMA_TABLE_COUNT] = {
    {"digests", digest_columns, "service, time, id", "duration_ns", "intHash64(start_ns)", "time",
     .partition = DAY},
    {"stacks", stack_columns, "hash", "last_seen", "hash", "last_seen", .extra_days = 2},
    {"snapshots", snapshot_columns, "host, time, key", "duration_ns", "intHash64(start_ns)", "time",
     .partition = DAY},
};
