/* The commands below `dial9ctl fleet`, and how each reaches the server. */
#pragma once

#include "cli/command.h"
#include "cli/net/clickhouse.h"

/* Each also has a row in the table in fleet.c. */
extern const Command fleet_init_command;
extern const Command fleet_expire_command;
extern const Command fleet_top_command;
extern const Command fleet_stalls_command;
extern const Command fleet_findings_command;
extern const Command fleet_diff_command;
extern const Command fleet_export_command;
extern const Command fleet_fetch_command;

/* It starts zeroed. */
typedef struct Fleet {
    char *url;
    char *ca_file;
    ClickHouse *clickhouse;
} Fleet;

/* In place of invocation_parse(): adds the server's options, and opens it. */
bool fleet_parse(Fleet *fleet, Invocation *invocation, GError **error);
void fleet_clear(Fleet *fleet);

/* The value of --top, which may be NULL. */
bool limit_parse(const char *text, unsigned *count, GError **error);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fleet, fleet_clear)
