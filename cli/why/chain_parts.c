#include "cli/why/chain_parts.h"

#include "lib/stalls/traits.h"

/* Beyond the first number a new part must be of some weight; the second is never passed. */
#define AMPLE_PARTS 48
#define MAX_PARTS 256
#define WEIGHTY_FRACTION 200
#define MAX_SHARES 24

typedef struct KeyedPart {
    ChainPart part;
    const TraceStack *names_only;
    guint order; /* of arrival, which breaks ties */
} KeyedPart;

struct PartSet {
    GPtrArray *parts;
    GHashTable *by_key;
    GArray *activities;
    uint64_t weighty_ns;
};

static guint hash_part(const void *data)
{
    const KeyedPart *keyed = data;
    const ChainPart *part = &keyed->part;
    guint hash = g_direct_hash(part->above) * 31 + g_direct_hash(keyed->names_only);
    return (hash * 31 + (part->thread ? part->thread->tid : 0)) * 31 + part->kind;
}

static bool threads_are_same(const TraceThread *a, const TraceThread *b)
{
    return a == b || (a && b && trace_thread_identity_equal(a, b));
}

static gboolean parts_are_alike(const void *first, const void *second)
{
    const ChainPart *a = first, *b = second;
    return ((const KeyedPart *)first)->names_only == ((const KeyedPart *)second)->names_only &&
           a->above == b->above && a->kind == b->kind && a->state == b->state && a->end == b->end &&
           a->wait_kind == b->wait_kind && a->is_followed == b->is_followed &&
           a->is_unfinished == b->is_unfinished && a->was_cut_short == b->was_cut_short &&
           a->handler == b->handler && threads_are_same(a->thread, b->thread) &&
           (!a->is_followed || threads_are_same(a->waker, b->waker));
}

static void free_part(void *data)
{
    KeyedPart *keyed = data;
    trace_unref(keyed->names_only);
    trace_unref(keyed->part.thread);
    trace_unref(keyed->part.stack);
    trace_unref(keyed->part.waker);
    trace_unref(keyed->part.handler);
    trace_unref(keyed->part.waker_stack);
    g_clear_pointer(&keyed->part.shares, g_array_unref);
    sample_set_free(keyed->part.sample_set);
    g_free(keyed);
}

PartSet *part_set_new(uint64_t stall_ns)
{
    PartSet *set = g_new(PartSet, 1);
    *set = (PartSet){g_ptr_array_new(), g_hash_table_new(hash_part, parts_are_alike),
                     g_array_new(false, false, sizeof(Activity)), stall_ns / WEIGHTY_FRACTION};
    return set;
}

static ChainPart *find_or_start(PartSet *set, KeyedPart key, bool may_start)
{
    KeyedPart *keyed = g_hash_table_lookup(set->by_key, &key);
    if (keyed || !may_start)
        return (ChainPart *)keyed;
    keyed = g_memdup2(&key, sizeof key);
    keyed->order = set->parts->len;
    keyed->part.depth = key.part.above ? key.part.above->depth + 1 : 0;
    keyed->part.stack = keyed->part.waker_stack = NULL;
    trace_ref(key.names_only);
    trace_ref(key.part.thread);
    trace_ref(key.part.waker);
    trace_ref(key.part.handler);
    g_ptr_array_add(set->parts, keyed);
    g_hash_table_add(set->by_key, keyed);
    return &keyed->part;
}

static void replace_stack(const TraceStack **held, const TraceStack *stack)
{
    trace_ref(stack);
    trace_unref(*held);
    *held = stack;
}

static bool is_of_activity(const ChainPart *part, const Activity *activity)
{
    return !part->is_followed && part->kind == activity->kind &&
           part->wait_kind == activity->wait_kind;
}

static void add_to_activity(GArray *activities, const ChainPart *part, uint64_t length_ns)
{
    guint i = 0;
    while (i < activities->len && !is_of_activity(part, &g_array_index(activities, Activity, i)))
        i++;
    if (i == activities->len)
        g_array_append_val(activities, ((Activity){part->kind, part->wait_kind}));
    g_array_index(activities, Activity, i).duration_ns += length_ns;
}

ChainPart *part_set_add(PartSet *set, const ChainPart *description, const TraceStack *names_only,
                        uint64_t length_ns)
{
    guint room = length_ns > set->weighty_ns ? MAX_PARTS : AMPLE_PARTS;
    ChainPart *part =
        find_or_start(set, (KeyedPart){*description, names_only}, set->parts->len < room);
    if (!description->is_followed)
        add_to_activity(set->activities, description, length_ns);
    else if (!part)
        return description->above;

    if (!part) {
        part = find_or_start(set, (KeyedPart){{.kind = PART_OTHER}}, true);
    } else if (length_ns > part->longest_ns) {
        part->longest_ns = length_ns;
        part->cpu = description->cpu;
        part->waker_context = description->waker_context;
        trace_unref(part->waker);
        part->waker = trace_ref(description->waker);
        replace_stack(&part->stack, description->stack);
        replace_stack(&part->waker_stack, description->waker_stack);
    }
    part->count++;
    part->packets += stack_has_trait(description->waker_stack, TRAIT_TCP_INPUT);
    part->duration_ns += part->is_followed ? 0 : length_ns;
    return part;
}

static void release_share(void *share)
{
    trace_unref(((Share *)share)->object);
}

/* In a full list the smallest makes way, so an amount may be too low but never too high. */
void part_add_share(ChainPart *part, const void *object, uint64_t amount)
{
    if (!part->shares) {
        part->shares = g_array_new(false, false, sizeof(Share));
        g_array_set_clear_func(part->shares, release_share);
    }
    Share *shares = (Share *)part->shares->data;
    guint smallest = 0;
    for (guint i = 0; i < part->shares->len; i++) {
        if (shares[i].object == object) {
            shares[i].amount += amount;
            return;
        }
        smallest = shares[i].amount < shares[smallest].amount ? i : smallest;
    }
    if (part->shares->len == MAX_SHARES) {
        if (shares[smallest].amount > amount)
            return;
        g_array_remove_index(part->shares, smallest);
    }
    Share share = {trace_ref(object), amount};
    g_array_append_val(part->shares, share);
}

static void conclude(ChainPart *part)
{
    part->total_ns += part->duration_ns;
    for (ChainPart *whole = part->above; whole; whole = whole->above)
        whole->total_ns += part->duration_ns;
    if (part->shares)
        g_array_sort(part->shares, larger_share_first);
    if (part->sample_set) {
        trace_unref(part->stack);
        part->stack = sample_set_shared_frames(part->sample_set, MOST_PERCENT, &part->sharing);
    }

    /* An idle CPU notices a thread on its queue when it is interrupted. */
    const TraceThread *holder = part_cpu_holder(part);
    if (holder && !holder->tid)
        part->end = ENDS_AT_INTERRUPT;
    else if (holder)
        part->end = thread_is_recorded(holder) ? ENDS_AT_RUNNING : ENDS_AT_UNRECORDED;
}

/* What the stalled thread itself went through after its wakeup comes last, as it did. */
static int lateness(const ChainPart *part, const Chain *chain)
{
    if (part->kind == PART_OTHER)
        return 2;
    return !stall_is_stretch(&chain->stall) && !part->above &&
           trace_thread_identity_equal(part->thread, chain->stall.interval.thread);
}

static int by_weight(const void *first, const void *second, void *chain)
{
    const KeyedPart *a = *(KeyedPart *const *)first, *b = *(KeyedPart *const *)second;
    int later = lateness(&a->part, chain) - lateness(&b->part, chain);
    if (later)
        return later;
    if (a->part.total_ns != b->part.total_ns)
        return a->part.total_ns > b->part.total_ns ? -1 : 1;
    return (int)a->order - (int)b->order;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than there are parts
static void list_below(const GPtrArray *sorted, const ChainPart *above, Chain *chain)
{
    for (guint i = 0; i < sorted->len; i++) {
        ChainPart *part = sorted->pdata[i];
        if (part->above != above)
            continue;
        g_ptr_array_add(chain->parts, part);
        if (part->is_followed)
            list_below(sorted, part, chain);
    }
}

static int by_duration(const void *a, const void *b)
{
    uint64_t first = ((const Activity *)a)->duration_ns,
             second = ((const Activity *)b)->duration_ns;
    return (first < second) - (first > second);
}

/*
 * A thread that computes on a shared CPU queues about as long as it runs. It is the computing that
 * is to blame, unless the queueing is far more.
 */
static const Activity *main_activity(const GArray *activities)
{
    const Activity *all = (const Activity *)activities->data;
    bool is_outweighed = activities->len > 1 && all[0].kind == PART_QUEUED &&
                         all[1].kind != PART_UNKNOWN && all[1].duration_ns > all[0].duration_ns / 2;
    return all + is_outweighed;
}

static const ChainPart *longest_part_of(const Chain *chain, const Activity *activity)
{
    const ChainPart *longest = NULL;
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        if (is_of_activity(part, activity) &&
            (!longest || part->duration_ns > longest->duration_ns))
            longest = part;
    }
    return longest;
}

/* Many short waits for the disk outweigh one longer run, as they do in the stall. */
static const ChainPart *find_cause(const Chain *chain)
{
    const GArray *activities = chain->activities;
    const ChainPart *cause =
        activities->len ? longest_part_of(chain, main_activity(activities)) : NULL;
    for (guint rank = 0; !cause && rank < activities->len; rank++)
        cause = longest_part_of(chain, &g_array_index(activities, Activity, rank));
    /* If there was room for nothing but followed waits, the last part is PART_OTHER. */
    return cause || !chain->parts->len ? cause : chain->parts->pdata[chain->parts->len - 1];
}

void part_set_finish(PartSet *set, Chain *chain)
{
    g_hash_table_unref(set->by_key);
    for (guint i = 0; i < set->parts->len; i++)
        conclude(set->parts->pdata[i]);
    g_ptr_array_sort_with_data(set->parts, by_weight, chain);

    chain->parts = g_ptr_array_new_with_free_func(free_part);
    list_below(set->parts, NULL, chain);
    g_array_sort(set->activities, by_duration);
    chain->activities = set->activities;
    chain->cause = find_cause(chain);
    g_ptr_array_unref(set->parts);
    g_free(set);
}
