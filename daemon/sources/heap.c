#include "daemon/sources/heap.h"

struct Heap {
    Translator *translator;
    Uprobes *uprobes;
    GHashTable *by_subscription; /* a table each: the events of its allocations, by serial number */
};

Heap *heap_new(Translator *translator, Uprobes *uprobes)
{
    Heap *heap = g_new(Heap, 1);
    *heap = (Heap){translator, uprobes,
                   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref)};
    return heap;
}

void heap_free(Heap *heap)
{
    if (!heap)
        return;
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

void heap_subscribe(Heap *heap, Subscription *subscription)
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
    if (subscription->options->memory != MEMORY_HEAP)
        return;
    g_hash_table_insert(heap->by_subscription, subscription,
                        g_hash_table_new_full(NULL, NULL, NULL, allocation_free));
    const Programs *programs = heap->translator->targets->programs;
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        bool is_free = functions[i].function == HEAP_FREE;
        const char *entry = is_free ? "heap_on_free" : "heap_on_entry";
        ProbeRequest request = {
            .subscription = subscription,
            .option = "--memory=heap, in",
            .search = is_free ? SEARCH_ENTRIES : SEARCH_CALLS,
            .pattern = functions[i].name,
            .program_fds = {[SITE_ENTRY] = programs_source_fd(programs, SOURCE_HEAP, entry),
                            [SITE_RETURN] =
                                programs_source_fd(programs, SOURCE_HEAP, "heap_on_return")},
            .tag = functions[i].function,
            .is_optional = !is_free && functions[i].function != HEAP_MALLOC,
        };
        uprobes_add(heap->uprobes, &request);
    }
}

void heap_unsubscribe(Heap *heap, const Subscription *subscription)
{
    g_hash_table_remove(heap->by_subscription, subscription);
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

void heap_translate(Heap *heap, const struct weighted_record *record)
{
    TraceEvent event;
    const Thread *thread = translate_weighted(heap->translator, record, EVENT_ALLOCATION, &event);
    for (unsigned i = 0; thread && i < thread->view_count; i++) {
        Subscription *subscription = thread->views[i].subscription;
        GHashTable *allocations = g_hash_table_lookup(heap->by_subscription, subscription);
        if (!allocations)
            continue;
        if (record->header.detail == HEAP_FREED) {
            deliver_free(subscription, allocations, record, event.time_ns);
        } else if (record->header.detail == HEAP_UNFOLLOWED) {
            subscription->unpaired_calls++;
        } else if (!subscription->paused) {
            view_deliver_sample(&thread->views[i], &event);
            subscription->probe_work += SAMPLE_WORK;
            trace_ref(event.thread);
            trace_ref(event.stack);
            g_hash_table_insert(allocations, GSIZE_TO_POINTER(record->cookie),
                                g_memdup2(&event, sizeof event));
        }
    }
}
