#include "lib/config/session_options.h"

#include "lib/base/clock.h"
#include "lib/config/pattern.h"
#include "lib/config/perf_events.h"
#include "lib/config/trigger_rule.h"

#define MAX_NAME_LENGTH 64
#define MAX_DURATION_NS (NS_PER_S * 86400 * 3650)
#define RULE_MAX_OVERHEAD 2.0

bool session_name_is_valid(const char *name)
{
    if (!name || !(g_ascii_isalnum(*name) || *name == '_'))
        return false;
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@+");
    return name[length] == '\0' && length <= MAX_NAME_LENGTH;
}

static bool check_name(const char *text, GError **error)
{
    return session_name_is_valid(text) ||
           fail(error, ERROR_USAGE,
                "a name has up to %d letters, digits and ._-@+, and starts with a letter, a digit "
                "or _",
                MAX_NAME_LENGTH);
}

static bool check_cgroup(const char *text, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", -1);
    return !g_strv_contains((const char *const *)parts, "..") ||
           fail(error, ERROR_USAGE,
                "a cgroup is a path beneath the cgroup root, without '..', such as "
                "/system.slice/redis.service");
}

static bool check_unit(const char *text, GError **error)
{
    return !strpbrk(text, " \t") ||
           fail(error, ERROR_USAGE, "a unit's name has no space; put commas between several");
}

static bool check_container(const char *text, GError **error)
{
    size_t length = strspn(text, G_CSET_DIGITS "abcdefABCDEF");
    return (!text[length] && length >= 4 && length <= 64) ||
           fail(error, ERROR_USAGE,
                "it must be a container's id, or at least 4 hex digits of it, and not its name");
}

static bool check_label(const char *text, GError **error)
{
    size_t key_length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/");
    return (key_length && text[key_length] == '=' && !strchr(text, '\n')) ||
           fail(error, ERROR_USAGE,
                "a label is KEY=VALUE on one line, with a key of letters, digits and ._-/");
}

static bool check_service_source(const char *text, GError **error)
{
    return g_strv_contains((const char *[]){"unit", "container", "namespace", NULL}, text) ||
           fail(error, ERROR_USAGE, "it must be unit, container or namespace");
}

static bool check_trigger(const char *text, GError **error)
{
    TriggerRule rule;
    return trigger_rule_parse(text, &rule, error);
}

static bool check_pattern(const char *text, GError **error)
{
    return (*text && strlen(text) < MAX_PATTERN_BYTES) ||
           fail(error, ERROR_USAGE, "it must have from 1 to %d bytes", MAX_PATTERN_BYTES - 1);
}

static bool check_usdt(const char *text, GError **error)
{
    return check_pattern(text, error) &&
           (strchr(text, ':') ||
            fail(error, ERROR_USAGE, "a probe is PROVIDER:NAME, such as python:gc__start"));
}

static bool check_event(const char *text, GError **error)
{
    PerfEvent event;
    return perf_event_parse(text, &event, error);
}

static MemorySource memory_source(const char *name)
{
    return !g_strcmp0(name, "faults") ? MEMORY_FAULTS
           : !g_strcmp0(name, "heap") ? MEMORY_HEAP
                                      : MEMORY_NONE;
}

static bool check_memory(const char *text, GError **error)
{
    return memory_source(text) || fail(error, ERROR_USAGE, "it must be faults or heap");
}

#define AT(member) .offset = offsetof(SessionOptions, member)

const Option session_option_table[] = {
    {"name", "name", "GLOB", "Record processes with this name or executable, now and later",
     &option_alternatives, AT(selector.names), .needs_service = true},
    {"cgroup", "cgroup", "GLOB", "The same, for those in or below this cgroup",
     &option_alternatives, AT(selector.cgroups), .check_text = check_cgroup, .needs_service = true},
    {"unit", "unit", "UNIT", "The same, for those of this systemd unit", &option_alternatives,
     AT(selector.units), .check_text = check_unit, .needs_service = true},
    {"container", "container", "ID", "The same, for those of this container", &option_alternatives,
     AT(selector.containers), .check_text = check_container, .needs_service = true},
    {"all", "all", NULL, "The same, for every process", &option_switch, AT(selector.all),
     .needs_service = true},
    {"session", "session", "NAME", "Name the session (default: after what it records)",
     &option_string, AT(name), .check_text = check_name},
    {"freq", "freq", "HZ", "CPU samples a second, 0 for none (default: 99)", &option_count,
     AT(freq), .maximum = 10000},
    {"event", "event", "NAME", "Sample this perf event, such as cache-misses, and not CPU time",
     &option_string, AT(event), .check_text = check_event},
    {"period", "period", "N", "Sample one in N of that event, and not by --freq", &option_count,
     AT(period), .minimum = 1, .maximum = UINT64_C(1) << 40},
    {"max-samples", "max_samples", "N", "Stop sampling after exactly N samples", &option_count,
     AT(max_samples), .minimum = 1, .maximum = UINT64_C(1) << 40},
    {"memory", "memory", "KIND",
     "Sample memory: faults (the default) for growth, or heap for leaks", &option_string,
     AT(memory_name), .check_text = check_memory, .implied = "faults"},
    {"interrupts", "interrupts", NULL, "Time the interrupts and softirqs that wake its threads",
     &option_switch, AT(interrupts)},
    {"duration", "duration_ns", "D", "Stop recording after this long, such as 30s",
     &option_duration, AT(duration_ns), .minimum = NS_PER_MS, .maximum = MAX_DURATION_NS},
    {"no-children", "no_children", NULL, "Leave out descendants", &option_switch, AT(no_children)},
    {"no-counters", "no_counters", NULL, "Leave out CPU time, memory, I/O and accept queues",
     &option_switch, AT(no_counters)},
    {"waker-stacks-after", "waker_stacks_after_ns", "D",
     "Take the waker's stack after a wait this long (default: 1ms)", &option_duration,
     AT(waker_stacks_after_ns), .maximum = MAX_DURATION_NS},
    {"span", "spans", "FUNCTION", "Time each call of the functions that match; repeat for more",
     &option_list, AT(spans), .check_text = check_pattern},
    {"usdt", "usdts", "PROVIDER:NAME", "Record these USDT probes with their arguments",
     &option_list, AT(usdts), .check_text = check_usdt},
    {"tokio-polls", "tokio_polls", NULL, "Record each poll and wake of Tokio's tasks",
     &option_switch, AT(tokio_polls)},
    {"label", "labels", "KEY=VALUE", "Label the processes; repeat for more", &option_list,
     AT(labels), .check_text = check_label},
    {"service-from", "service_from", "SOURCE",
     "Name each process's service after its unit, container or namespace", &option_list,
     AT(service_from), .check_text = check_service_source},
    {"trigger", "triggers", "RULE",
     "Snapshot on stall>D, runnable>D, blocked>D, span>D, poll>D, crash, oom", &option_list,
     AT(triggers), .check_text = check_trigger, .needs_service = true},
    {"look-back", "look_back_ns", "D", "Start a triggered snapshot this long before (default: 30s)",
     &option_duration, AT(look_back_ns), .maximum = 3600 * NS_PER_S, .needs_service = true},
    {"look-forward", "look_forward_ns", "D", "End it this long after (default: 5s)",
     &option_duration, AT(look_forward_ns), .maximum = 3600 * NS_PER_S, .needs_service = true},
    {"debounce", "debounce_ns", "D", "Let a rule fire at most this often (default: 60s)",
     &option_duration, AT(debounce_ns), .maximum = MAX_DURATION_NS, .needs_service = true},
    {"max-overhead", "max_overhead", "PERCENT",
     "Shed detail above this share of the host's CPU (default: 2 for a rule)", &option_percent,
     AT(max_overhead)},
    {"in-memory", "in_memory_bytes", "SIZE", "Keep the trace in a ring, and write only snapshots",
     &option_size, AT(in_memory_bytes), .minimum = 1 << 20, .maximum = UINT64_C(4) << 30,
     .needs_service = true},
    {0},
};

bool selector_is_set(const Selector *selector)
{
    return selector->names || selector->cgroups || selector->units || selector->containers ||
           selector->all;
}

bool session_options_need_probes(const SessionOptions *options)
{
    return options->spans || options->usdts || options->tokio_polls ||
           options->memory == MEMORY_HEAP;
}

static bool check_sampling(const SessionOptions *options, GError **error)
{
    if (options->period && !options->has_own_event)
        return fail(error, ERROR_USAGE, "--period needs an --event; for CPU time, use --freq");
    if (options->memory == MEMORY_HEAP && !options->duration_ns)
        return fail(error, ERROR_USAGE,
                    "--memory=heap slows every malloc and free, so it needs a --duration");
    return true;
}

static bool check_trigger_sources(const SessionOptions *options, GError **error)
{
    for (char **text = options->triggers; text && *text; text++) {
        TriggerRule rule = {0};
        trigger_rule_parse(*text, &rule, NULL);
        if (rule.kind == TRIGGER_SPAN && !options->spans)
            return fail(error, ERROR_USAGE, "the trigger span> needs --span FUNCTION");
        if (rule.kind == TRIGGER_POLL && !options->tokio_polls)
            return fail(error, ERROR_USAGE, "the trigger poll> needs --tokio-polls");
    }
    return true;
}

bool session_options_read(SessionOptions *options, const json_t *fields, GError **error)
{
    SessionOptions result = {
        .freq = 99,
        .waker_stacks_after_ns = NS_PER_MS,
        .look_back_ns = 30 * NS_PER_S,
        .look_forward_ns = 5 * NS_PER_S,
        .debounce_ns = 60 * NS_PER_S,
        .max_overhead = -1,
    };
    if (!options_read(session_option_table, &result, fields, error))
        return false;
    result.has_own_event = !perf_event_is_clock(result.event);
    result.memory = memory_source(result.memory_name);
    if (!check_sampling(&result, error) || !check_trigger_sources(&result, error)) {
        session_options_clear(&result);
        return false;
    }
    if (result.max_overhead < 0)
        result.max_overhead = selector_is_set(&result.selector) ? RULE_MAX_OVERHEAD : 0;
    *options = result;
    return true;
}

json_t *session_options_json(const SessionOptions *options)
{
    return options_json(session_option_table, options);
}

void session_options_clear(SessionOptions *options)
{
    options_clear(session_option_table, options);
}
