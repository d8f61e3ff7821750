/*
 * A source turns some kinds of record into events. Each is a file here that defines one Source, and
 * a row in the table in daemon/capture.c.
 */
#pragma once

#include "daemon/kernel/kernel.h"
#include "daemon/stacks/resolver.h"
#include "daemon/stream/counters.h"
#include "daemon/stream/record.h"
#include "daemon/targets/thread_table.h"

/* All that a source may use. It can read the targets, but changes them only as below. */
typedef struct SourceContext {
    Kernel *kernel;
    const ThreadTable *threads;
    const GPtrArray *subscriptions;
    struct Uprobes *uprobes;
    Counters *counters;
    uint64_t unbroken_since_ns; /* no record has been lost since */

    /* For source.c alone. */
    struct Targets *targets;
    struct RingReader *reader;
} SourceContext;

typedef struct RecordType {
    enum record_kind kind;
    RecordLayout layout;

    /* Records come in time order. One that came late has been given the time of the one before. */
    void (*translate)(void *state, const void *record);
    bool counts_if_late;
} RecordType;

#define MAX_SOURCE_RECORD_TYPES 4

/* Any member may be left out. A source without `start` has the context for its state. */
typedef struct Source {
    const char *option; /* that turns it on, as users write it */
    bool (*is_asked)(const SessionOptions *options);
    const char *root_only; /* what ends the sentence "only root may use OPTION"; NULL for anyone */

    /* While a subscription wants the source, its programs are loaded and its targets flagged. */
    ProgramGroup programs;
    enum target_flag target_flag;
    bool (*wants)(const Subscription *subscription); /* of those that asked; NULL: all, always */

    RecordType records[MAX_SOURCE_RECORD_TYPES];

    void *(*start)(SourceContext *context);
    void (*stop)(void *state);

    /* Called only for subscriptions that asked, and with the programs loaded if they want them. */
    void (*subscribe)(void *state, Subscription *subscription);
    void (*unsubscribe)(void *state, const Subscription *subscription);

    /* Follows any change in the subscriptions or, with `cpus_changed`, in the online CPUs. */
    bool (*update)(void *state, bool cpus_changed, GError **error);

    /* Runs after each drain. Returns when to run again at the latest, or UINT64_MAX. */
    uint64_t (*tick)(void *state);
} Source;

/* The thread that a record is about. NULL, and noted as a stray, if it is not in the table. */
Thread *source_find_thread(SourceContext *context, uint32_t tid);

/* The result is borrowed until the next call. */
ResolvedStack source_resolve(SourceContext *context, struct stack_pair stacks, uint64_t time_ns);

/* Puts a record of the source's own making into the stream, to be translated in its turn. */
void source_queue(SourceContext *context, const struct record_header *record, size_t size);

/* The thread begins a wait whose stack was shed. If the wait turns out long, that is fetched. */
void source_note_stackless_wait(SourceContext *context, Thread *thread, uint64_t time_ns);

/* The thread has made its last switch. This frees it. */
void source_note_exit(SourceContext *context, Thread *thread);

static inline TraceEvent source_event(const struct record_header *header, TraceEventType type)
{
    return (TraceEvent){.time_ns = header->time_ns, .type = type, .cpu = header->cpu};
}

/* A new reference to a task that a session does not record. `cgroup` may be NULL. */
const TraceThread *source_unrecorded_thread(uint32_t tid, uint32_t pid, const char *name,
                                            const char *cgroup);

/* Counts a sample, and fills in all of `event` but its thread. Returns that, or NULL. */
const Thread *source_weighted_event(SourceContext *context, const struct weighted_record *record,
                                    TraceEventType type, TraceEvent *event);

/* Sets the event's thread, charges the session for the work, and delivers the event. */
static inline void source_deliver(const SessionThread *seen, TraceEvent *event)
{
    event->thread = seen->thread;
    seen->subscription->work++;
    seen->subscription->deliver(seen->subscription->context, event);
}

/* The same, for an event whose stack had to be copied and unwound. */
static inline void source_deliver_sample(const SessionThread *seen, TraceEvent *event)
{
    seen->subscription->work += SAMPLE_WORK - 1;
    source_deliver(seen, event);
}
