/* A session's options. One table makes each a flag, a protocol field and a config key. */
#pragma once

#include "lib/config/option.h"

/* What a standing rule looks for. A process must match one item of each list that is set. */
typedef struct Selector {
    char **names;
    char **cgroups;
    char **units;
    char **containers;
    bool all;
} Selector;

bool selector_is_set(const Selector *selector);

typedef enum MemorySource {
    MEMORY_NONE,
    MEMORY_FAULTS,
    MEMORY_HEAP,
} MemorySource;

typedef struct SessionOptions {
    char *name; /* NULL: the daemon chooses */
    Selector selector;
    uint64_t freq;
    char *event;
    bool has_own_event;   /* follows from `event`: it is set, and no clock */
    uint64_t period;      /* 0: by freq */
    uint64_t max_samples; /* 0: no limit */
    char *memory_name;
    MemorySource memory; /* follows from that */
    bool interrupts;
    uint64_t duration_ns; /* 0: until detached */
    bool no_children;
    bool no_counters;
    uint64_t waker_stacks_after_ns;
    char **labels;
    char **service_from;
    char **triggers;
    char **spans;
    char **usdts;
    bool tokio_polls;
    uint64_t look_back_ns;
    uint64_t look_forward_ns;
    uint64_t debounce_ns;
    double max_overhead;      /* 0: none */
    uint64_t in_memory_bytes; /* 0: on disk */
} SessionOptions;

extern const Option session_option_table[];

/* Sets every option: to what `fields` says, or else to its default. */
bool session_options_read(SessionOptions *options, const json_t *fields, GError **error);
json_t *session_options_json(const SessionOptions *options);
void session_options_clear(SessionOptions *options);

/* Whether the session puts uprobes into its processes. */
bool session_options_need_probes(const SessionOptions *options);

bool session_name_is_valid(const char *name);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionOptions, session_options_clear)
