/* What the config says: the daemon's settings, its standing rules, and where to ship. */
#pragma once

#include "lib/config/session_options.h"

typedef struct DaemonSettings {
    /* These take effect at the start only. */
    char *socket;
    char *data_directory;
    char *group;
    char *ship_group;

    uint64_t ring_bytes; /* takes effect when recording next begins */
    uint64_t max_disk_bytes;
    uint64_t max_snapshot_bytes;
    uint64_t write_queue_bytes;
    uint64_t max_age_ns;
    uint64_t digest_age_ns;
    uint64_t segment_ns;
    uint64_t segment_bytes;
    uint64_t max_user_sessions;
    uint64_t max_user_freq;
    bool forbid_probes;
    char *container_logs;
    char **idle_functions;
    char **stall_functions;
} DaemonSettings;

extern const Option daemon_option_table[];

/* The settings of `dial9ctl ship`. A string that is not set is NULL. */
typedef struct ShipSettings {
    char *data_directory;
    char *state_directory;
    char *host;
    char *ca_file;
    char *s3;
    char *s3_endpoint;
    char *s3_region;
    bool instance_role;
    bool all_segments;
    uint64_t max_bytes_per_second; /* 0: no limit */
    char *clickhouse;
    char *exec;
    uint64_t exec_timeout_ns;
} ShipSettings;

extern const Option ship_option_table[];

typedef struct Config {
    DaemonSettings daemon;
    ShipSettings ship;
    json_t *sessions;    /* an array of valid attach requests, each with a name and a selector */
    GPtrArray *warnings; /* of strings */
} Config;

/*
 * A NULL path means the default file, which need not exist. `overrides`, which may be NULL, has
 * fields of daemon_option_table that go before the file's.
 */
Config *config_load(const char *path, const json_t *overrides, GError **error);
void config_free(Config *config);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)
