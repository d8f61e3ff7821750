/* Probes an allocator, and matches each sampled block's free with its allocation. */

#include "daemon/sources/source.h"
#include "daemon/sources/uprobes/uprobes.h"

typedef struct Heap {
    SourceContext *context;
    GHashTable *by_subscription; /* a table each: the events of its allocations, by serial number */
} Heap;

static void *start(SourceContext *context)
{
    Heap *heap = g_new(Heap, 1);
    *heap = (Heap){context,
                   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref)};
    return heap;
}

static void stop(void *state)
{
    Heap *heap = state;
    g_hash_table_unref(heap->by_subscription);
    g_free(heap);
}

static void allocation_free(void *data)
{
    TraceEvent *allocation = data;
    trace_unref(allocation->thread);
    trace_unref(allocation->stack);
    g_free(allocation);
}

static void subscribe(void *state, Subscription *subscription)
{
    /* The frees come first, so that a block which is seen to be taken is also seen to go back. */
    static const struct {
        const char *name;
        enum heap_function function;
    } functions[] = {
        {"free", HEAP_FREE},
        {"realloc", HEAP_REALLOC},
        {"malloc", HEAP_MALLOC},
        {"calloc", HEAP_CALLOC},
        {"aligned_alloc", HEAP_MEMALIGN},
        {"memalign", HEAP_MEMALIGN},
        {"posix_memalign", HEAP_POSIX_MEMALIGN},
    };
    Heap *heap = state;
    g_hash_table_insert(heap->by_subscription, subscription,
                        g_hash_table_new_full(NULL, NULL, NULL, allocation_free));
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        bool is_free = functions[i].function == HEAP_FREE;
        const char *entry = is_free ? "heap_on_free" : "heap_on_entry";
        ProbeRequest request = {
            .subscription = subscription,
            .option = "--memory=heap, in",
            .search = is_free ? SEARCH_ENTRIES : SEARCH_CALLS,
            .pattern = functions[i].name,
            .programs = {[SITE_ENTRY] = entry, [SITE_RETURN] = "heap_on_return"},
            .tag = functions[i].function,
            .is_optional = !is_free && functions[i].function != HEAP_MALLOC,
        };
        uprobes_add(heap->context->uprobes, &request);
    }
}

static void unsubscribe(void *state, const Subscription *subscription)
{
    g_hash_table_remove(((Heap *)state)->by_subscription, subscription);
}

/* A free bears the thread that made the allocation, so a filter keeps or drops the two together. */
static void deliver_free(const Subscription *subscription, GHashTable *allocations,
                         const struct weighted_record *record, uint64_t time_ns)
{
    const TraceEvent *allocation =
        g_hash_table_lookup(allocations, GSIZE_TO_POINTER(record->cookie));
    if (!allocation)
        return;
    TraceEvent event = *allocation;
    event.type = EVENT_FREE;
    event.time_ns = time_ns;
    event.duration_ns = time_ns - allocation->time_ns;
    event.cpu = record->header.cpu;
    subscription->deliver(subscription->context, &event);
    g_hash_table_remove(allocations, GSIZE_TO_POINTER(record->cookie));
}

static void translate(void *state, const void *data)
{
    const Heap *heap = state;
    const struct weighted_record *record = data;
    TraceEvent event;
    const Thread *thread = source_weighted_event(heap->context, record, EVENT_ALLOCATION, &event);
    for (unsigned i = 0; thread && i < thread->session_count; i++) {
        Subscription *subscription = thread->sessions[i].subscription;
        GHashTable *allocations = g_hash_table_lookup(heap->by_subscription, subscription);
        if (!allocations)
            continue;
        ProbeUsage *usage = uprobes_usage(heap->context->uprobes, subscription);
        if (record->header.detail == HEAP_FREED) {
            deliver_free(subscription, allocations, record, event.time_ns);
        } else if (record->header.detail == HEAP_UNFOLLOWED) {
            usage->unpaired_calls++;
        } else if (!subscription->paused) {
            source_deliver_sample(&thread->sessions[i], &event);
            usage->work += SAMPLE_WORK;
            trace_ref(event.thread);
            trace_ref(event.stack);
            g_hash_table_insert(allocations, GSIZE_TO_POINTER(record->cookie),
                                g_memdup2(&event, sizeof event));
        }
    }
}

static bool is_asked(const SessionOptions *options)
{
    return options->memory == MEMORY_HEAP;
}

/* The programs stay loaded through a pause, in which only the uprobes come out. */
const Source heap_source = {
    .option = "--memory=heap",
    .is_asked = is_asked,
    .root_only = "; try --memory=faults",
    .programs = {"heap_", .takes_stacks = true},
    .target_flag = TARGET_HEAP,
    .records = {{RECORD_HEAP, {RECORD_OF(struct weighted_record)}, translate}},
    .start = start,
    .stop = stop,
    .subscribe = subscribe,
    .unsubscribe = unsubscribe,
};
