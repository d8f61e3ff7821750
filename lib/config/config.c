#include "lib/config/config.h"

#include "lib/base/clock.h"
#include "lib/config/config_file.h"
#include "lib/protocol.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define DAY_NS (86400 * NS_PER_S)

#define KEY(key, option_type, member)                                                              \
    .flag = (key), .field = (key), .type = &(option_type),                                         \
    .offset = offsetof(DaemonSettings, member)

const Option daemon_option_table[] = {
    {KEY("socket", option_string, socket)},
    {KEY("data-dir", option_string, data_directory)},
    {KEY("group", option_string, group)},
    {KEY("ship-group", option_string, ship_group)},
    {KEY("ring-size", option_size, ring_bytes), .minimum = 64 * KIB, .maximum = GIB},
    {KEY("max-disk", option_size, max_disk_bytes), .minimum = 64 * KIB, .maximum = MIB * GIB},
    {KEY("max-snapshot-disk", option_size, max_snapshot_bytes), .minimum = 64 * KIB,
     .maximum = MIB * GIB},
    {KEY("max-write-queue", option_size, write_queue_bytes), .minimum = 256 * KIB,
     .maximum = 64 * GIB},
    {KEY("max-age", option_duration, max_age_ns), .minimum = NS_PER_S, .maximum = 3650 * DAY_NS},
    {KEY("digest-age", option_duration, digest_age_ns), .minimum = NS_PER_S,
     .maximum = 3650 * DAY_NS},
    {KEY("segment-time", option_duration, segment_ns), .minimum = 100 * NS_PER_MS,
     .maximum = DAY_NS},
    {KEY("segment-size", option_size, segment_bytes), .minimum = 16 * KIB, .maximum = GIB},
    {KEY("max-user-sessions", option_count, max_user_sessions), .maximum = 256},
    {KEY("max-user-freq", option_count, max_user_freq), .maximum = 10000},
    {KEY("forbid-probes", option_switch, forbid_probes)},
    {KEY("container-logs", option_string, container_logs)},
    {KEY("idle-function", option_list, idle_functions)},
    {KEY("stall-function", option_list, stall_functions)},
    {0},
};

#define SHIP_KEY(key, argument_name, option_type, member, text)                                    \
    .flag = (key), .field = (key), .argument = (argument_name), .type = &(option_type),            \
    .offset = offsetof(ShipSettings, member), .help = (text)

const Option ship_option_table[] = {
    {SHIP_KEY("s3", "URL", option_string, s3, "Upload snapshots to s3://BUCKET/PREFIX")},
    {SHIP_KEY("all-segments", NULL, option_switch, all_segments,
              "Upload every sealed segment too")},
    {SHIP_KEY("max-bandwidth", "SIZE", option_size, max_bytes_per_second,
              "Upload at most this much a second (default 10M; 0 for no limit)"),
     .maximum = MIB * GIB},
    {SHIP_KEY("s3-endpoint", "URL", option_string, s3_endpoint,
              "The S3 server (default $AWS_ENDPOINT_URL, else AWS)")},
    {SHIP_KEY("s3-region", "REGION", option_string, s3_region,
              "The bucket's region (default $AWS_REGION, else us-east-1)")},
    {SHIP_KEY("instance-role", NULL, option_switch, instance_role,
              "Without other credentials, use the EC2 instance's role")},
    {SHIP_KEY("clickhouse", "URL", option_string, clickhouse, "Insert digests into this server")},
    {SHIP_KEY("exec", "COMMAND", option_string, exec,
              "Run this with each sealed file as its last argument")},
    {SHIP_KEY("exec-timeout", "D", option_duration, exec_timeout_ns,
              "Kill it after this long (default 10m)"),
     .minimum = 100 * NS_PER_MS, .maximum = DAY_NS},
    {SHIP_KEY("host", "NAME", option_string, host, "This host's name in the fleet")},
    {SHIP_KEY("ca-file", "FILE", option_string, ca_file,
              "Trust these certificate authorities, not the system's")},
    {SHIP_KEY("data-dir", "DIR", option_string, data_directory, "The daemon's data directory")},
    {SHIP_KEY("state-dir", "DIR", option_string, state_directory,
              "Where to remember what has been shipped")},
    {0},
};

static DaemonSettings default_settings(void)
{
    return (DaemonSettings){
        .data_directory = g_strdup("/var/lib/dial9"),
        .group = g_strdup("dial9"),
        .ship_group = g_strdup("dial9-ship"),
        .ring_bytes = 8 * MIB,
        .max_disk_bytes = GIB,
        .max_snapshot_bytes = 256 * MIB,
        .write_queue_bytes = 64 * MIB,
        .max_age_ns = DAY_NS,
        .digest_age_ns = 14 * DAY_NS,
        .segment_ns = 60 * NS_PER_S,
        .segment_bytes = 16 * MIB,
        .max_user_sessions = 4,
        .max_user_freq = 999,
        .container_logs = g_strdup("/var/log/containers"),
    };
}

static bool add_session(Config *config, const ConfigSection *section, GError **error)
{
    g_auto(SessionOptions) options = {0};
    const Option *name = option_find(session_option_table, "session");
    if (!option_parse(name, section->name, section->fields, error) ||
        !session_options_read(&options, section->fields, error))
        return false;
    if (!selector_is_set(&options.selector))
        return fail(error, ERROR_USAGE,
                    "[session %s] selects nothing; give it name, cgroup, unit, container or all",
                    section->name);
    json_array_append(config->sessions, section->fields);
    return true;
}

static bool add_section(Config *config, const ConfigSection *section, GError **error)
{
    const Option *table = section->kind->options;
    if (table == session_option_table)
        return add_session(config, section, error);
    void *settings = table == ship_option_table ? (void *)&config->ship : &config->daemon;
    return options_read(table, settings, section->fields, error);
}

Config *config_load(const char *path, const json_t *overrides, GError **error)
{
    static const SectionKind kinds[] = {
        {"daemon", daemon_option_table, false},
        {"ship", ship_option_table, false},
        {"session", session_option_table, true},
        {0},
    };
    g_autoptr(ConfigFile) file = config_file_read(path, kinds, error);
    if (!file)
        return NULL;

    g_autoptr(Config) config = g_new(Config, 1);
    *config = (Config){
        .daemon = default_settings(),
        .ship = {.max_bytes_per_second = 10 * MIB, .exec_timeout_ns = 600 * NS_PER_S},
        .sessions = json_array(),
        .warnings = g_ptr_array_ref(file->warnings),
    };
    for (guint i = 0; i < file->sections->len; i++) {
        const ConfigSection *section = file->sections->pdata[i];
        if (!add_section(config, section, error)) {
            g_prefix_error(error, "%s: ", section->place);
            return NULL;
        }
    }
    if (!options_read(daemon_option_table, &config->daemon, overrides, error))
        return NULL;
    return g_steal_pointer(&config);
}

void config_free(Config *config)
{
    if (!config)
        return;
    options_clear(daemon_option_table, &config->daemon);
    options_clear(ship_option_table, &config->ship);
    json_decref(config->sessions);
    g_ptr_array_unref(config->warnings);
    g_free(config);
}
