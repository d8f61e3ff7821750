#include "lib/config/perf_events.h"

#include <linux/perf_event.h>

#define SOFTWARE(name)                                                                             \
    {                                                                                              \
        PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name                                                   \
    }
#define HARDWARE(name)                                                                             \
    {                                                                                              \
        PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name                                                   \
    }
#define LOAD_MISSES(cache)                                                                         \
    {                                                                                              \
        PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |       \
                                PERF_COUNT_HW_CACHE_RESULT_MISS << 16                              \
    }

static const struct {
    const char *name;
    PerfEvent event;
    const char *alias;
} events[] = {
    {"cpu-clock", SOFTWARE(CPU_CLOCK), "task-clock"},
    {"page-faults", SOFTWARE(PAGE_FAULTS), "faults"},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES), "cs"},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "migrations"},
    {"cycles", HARDWARE(CPU_CYCLES), "cpu-cycles"},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS), "branch-instructions"},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-load-misses", LOAD_MISSES(L1D)},
    {"L1-icache-load-misses", LOAD_MISSES(L1I)},
    {"LLC-load-misses", LOAD_MISSES(LL)},
    {"dTLB-load-misses", LOAD_MISSES(DTLB)},
    {"iTLB-load-misses", LOAD_MISSES(ITLB)},
};

bool perf_event_parse(const char *name, PerfEvent *event, GError **error)
{
    guint64 code;
    if (*name == 'r' && g_ascii_string_to_unsigned(name + 1, 16, 0, G_MAXUINT64, &code, NULL)) {
        *event = (PerfEvent){PERF_TYPE_RAW, code};
        return true;
    }
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        if (g_str_equal(name, events[i].name) || g_strcmp0(name, events[i].alias) == 0) {
            *event = events[i].event;
            return true;
        }
        g_string_append_printf(names, "%s, ", events[i].name);
    }
    return fail(error, ERROR_USAGE, "it must be one of %sor r and a raw code in hex", names->str);
}

bool perf_event_is_clock(const char *name)
{
    PerfEvent event;
    return !name || (perf_event_parse(name, &event, NULL) && event.type == PERF_TYPE_SOFTWARE &&
                     event.config == PERF_COUNT_SW_CPU_CLOCK);
}
