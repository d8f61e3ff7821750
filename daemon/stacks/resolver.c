#include "daemon/stacks/resolver.h"

#include "daemon/stacks/runtimes/jit_names.h"
#include "lib/events/object_cache.h"

#define TICKET_COUNT 1024
#define JOIN_COUNT 16384
#define RECENT_COUNT 1024

/* Cached joins keep dead programs' stacks alive, so they go when this many spaces have ended. */
#define ENDS_BETWEEN_CLEARINGS 128

/* An unwound copy, waiting for the record that bears its ticket. */
typedef struct Ticket {
    uint32_t number;
    const TraceStack *stack;
} Ticket;

typedef struct Join {
    const TraceStack *kernel;
    const TraceStack *user;
    const TraceStack *whole;
} Join;

struct Resolver {
    Signatures *signatures;
    StackIds *ids; /* owned by `signatures` */
    KernelStacks *kernel_stacks;
    GHashTable *spaces; /* AddressSpace by id */
    GHashTable *jits;   /* JitNames by id, for the spaces that have shown generated code */
    size_t jit_lines;
    bool is_reading;
    StackCounters *counters;
    const TraceStack *missing[STACK_END_COUNT];
    Ticket tickets[TICKET_COUNT];
    Join joins[JOIN_COUNT];
    unsigned ended_spaces;
    uint64_t recent_interruptions[RECENT_COUNT];
    Unwound unwound;
};

Resolver *resolver_new(NodeTable table, KernelNamer namer, void *namer_context,
                       StackCounters *counters)
{
    Resolver *resolver = g_new0(Resolver, 1);
    resolver->signatures = signatures_new(table);
    resolver->ids = signatures_stack_ids(resolver->signatures);
    resolver->kernel_stacks = kernel_stacks_new(namer, namer_context);
    resolver->spaces = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)address_space_free);
    resolver->jits = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)jit_names_free);
    resolver->counters = counters;
    for (TraceStackEnd end = 0; end < STACK_END_COUNT; end++)
        resolver->missing[end] = trace_stack_intern(&(TraceStack){.end = end});
    return resolver;
}

static void join_clear(const Join *join)
{
    trace_unref(join->kernel);
    trace_unref(join->user);
    trace_unref(join->whole);
}

static void forget_joins(Resolver *resolver)
{
    for (size_t i = 0; i < JOIN_COUNT; i++)
        join_clear(&resolver->joins[i]);
    memset(resolver->joins, 0, sizeof resolver->joins);
}

void resolver_free(Resolver *resolver)
{
    if (!resolver)
        return;
    forget_joins(resolver);
    for (size_t i = 0; i < TICKET_COUNT; i++)
        trace_unref(resolver->tickets[i].stack);
    for (size_t i = 0; i < STACK_END_COUNT; i++)
        trace_unref(resolver->missing[i]);
    g_hash_table_unref(resolver->jits);
    g_hash_table_unref(resolver->spaces);
    kernel_stacks_free(resolver->kernel_stacks);
    signatures_free(resolver->signatures);
    g_free(resolver);
}

Signatures *resolver_signatures(Resolver *resolver)
{
    return resolver->signatures;
}

/* Address spaces */

static AddressSpace *find_space(const Resolver *resolver, uint64_t id)
{
    return g_hash_table_lookup(resolver->spaces, GSIZE_TO_POINTER(id));
}

void resolver_set_space(Resolver *resolver, uint64_t id, AddressSpace *space)
{
    if (!g_hash_table_replace(resolver->spaces, GSIZE_TO_POINTER(id), space))
        signatures_retire(resolver->signatures, id, 0, UINT64_MAX);
}

const AddressSpace *resolver_space(const Resolver *resolver, uint64_t id)
{
    return find_space(resolver, id);
}

void resolver_end_space(Resolver *resolver, uint64_t id)
{
    g_hash_table_remove(resolver->spaces, GSIZE_TO_POINTER(id));
    g_hash_table_remove(resolver->jits, GSIZE_TO_POINTER(id));
    signatures_retire(resolver->signatures, id, 0, 0);
    if (++resolver->ended_spaces % ENDS_BETWEEN_CLEARINGS == 0)
        forget_joins(resolver);
}

void resolver_map(Resolver *resolver, uint64_t id, const MappingInfo *mapping, Module *module)
{
    AddressSpace *space = find_space(resolver, id);
    if (space && address_space_map(space, mapping, module))
        signatures_retire(resolver->signatures, id, mapping->start, mapping->end);
}

void resolver_unmap(Resolver *resolver, uint64_t id, const struct unmapping_record *record)
{
    AddressSpace *space = find_space(resolver, id);
    if (space && address_space_unmap(space, record->start, record->end, record->header.time_ns))
        signatures_retire(resolver->signatures, id, record->start, record->end);
}

/* Copies */

/* Takes the reference to `stack`. */
static void keep(Resolver *resolver, uint32_t number, const TraceStack *stack)
{
    Ticket *ticket = &resolver->tickets[number % TICKET_COUNT];
    trace_unref(ticket->stack);
    *ticket = (Ticket){.number = number, .stack = stack};
}

static void cross_check(Resolver *resolver, enum stack_side side, uint32_t id)
{
    const StackIdEntry *recognised = stack_ids_find(resolver->ids, id);
    /* A walk may give up out of caution, over a stale word that no signature includes. */
    bool gave_up =
        !resolver->unwound.repeatable && resolver->unwound.stack->end == STACK_CUT_NO_RULE;
    if (recognised && !gave_up) {
        resolver->counters->checked[side]++;
        resolver->counters->disagreements += recognised->stack != resolver->unwound.stack;
    }
    trace_unref(resolver->unwound.stack);
}

/* An interrupt strikes at any instruction, so such a stack earns a signature by coming back. */
static bool is_worth_publishing(Resolver *resolver, const struct user_copy *copy)
{
    if (copy->header.detail == REASON_SAMPLE || copy->header.detail == REASON_FOUND)
        return false;
    if (copy->in_system_call)
        return true;
    uint64_t hash = (copy->registers[REGISTER_IP] + copy->space) * 0x9e3779b97f4a7c15U +
                    resolver->unwound.stack->object.hash;
    uint64_t *recent = &resolver->recent_interruptions[(hash >> 32) % RECENT_COUNT];
    bool recurs = *recent == hash;
    *recent = hash;
    return recurs;
}

static StackCopy view_of(const struct user_copy *copy, StackChunk chunks[COPY_MAX_RUNS])
{
    StackCopy view = {
        .time_ns = copy->header.time_ns,
        .in_system_call = copy->in_system_call,
        .limit = copy->limit,
        .chunks = chunks,
        .chunk_count = copy->run_count,
    };
    memcpy(view.registers, copy->registers, sizeof view.registers);
    const uint8_t *bytes = copy->bytes;
    for (size_t i = 0; i < copy->run_count; i++) {
        chunks[i] = (StackChunk){copy->runs[i].address, copy->runs[i].size, bytes};
        bytes += copy->runs[i].size;
    }
    return view;
}

/* Returns false if the process's perf map has to be read further first. */
static bool take_unwound(Resolver *resolver, const struct user_copy *copy, const StackCopy *view,
                         bool may_wait)
{
    const Unwound *unwound = &resolver->unwound;
    struct node_key root = {.parent = copy->space, .value = copy->registers[REGISTER_IP]};
    if (unwound->repeatable && is_worth_publishing(resolver, copy))
        signatures_publish(resolver->signatures, root, unwound, view);
    if (!stack_has_generated_code(unwound->stack)) {
        keep(resolver, copy->ticket, unwound->stack);
        return true;
    }

    JitNames *names = g_hash_table_lookup(resolver->jits, GSIZE_TO_POINTER(copy->space));
    if (!names) {
        names = jit_names_new(address_space_pid(find_space(resolver, copy->space)),
                              &resolver->jit_lines);
        g_hash_table_insert(resolver->jits, GSIZE_TO_POINTER(copy->space), names);
    }
    uint64_t time_ns = copy->header.time_ns;
    resolver->is_reading = !jit_names_catch_up(names, time_ns) && may_wait;
    if (!resolver->is_reading)
        keep(resolver, copy->ticket, trace_ref(jit_names_apply(names, unwound->stack, time_ns)));
    trace_unref(unwound->stack);
    return !resolver->is_reading;
}

bool resolver_is_reading(const Resolver *resolver)
{
    return resolver->is_reading;
}

bool resolver_add_user_copy(Resolver *resolver, const struct user_copy *copy, bool may_wait)
{
    StackChunk chunks[COPY_MAX_RUNS];
    StackCopy view = view_of(copy, chunks);
    Unwound *unwound = &resolver->unwound;
    AddressSpace *space = find_space(resolver, copy->space);
    resolver->is_reading = false;
    if (!space || !address_space_unwind(space, &view, unwound)) {
        if (space && may_wait)
            return false;
        TraceStackEnd why = space ? STACK_MISSING_TIMEOUT : STACK_MISSING_RACE;
        keep(resolver, copy->ticket, trace_ref(resolver->missing[why]));
    } else if (copy->recognised) {
        cross_check(resolver, SIDE_USER, copy->recognised);
    } else {
        return take_unwound(resolver, copy, &view, may_wait);
    }
    return true;
}

void resolver_add_kernel_copy(Resolver *resolver, const struct kernel_copy *copy)
{
    Unwound *unwound = &resolver->unwound;
    kernel_stacks_unwind(resolver->kernel_stacks, copy, unwound);
    if (copy->recognised) {
        cross_check(resolver, SIDE_KERNEL, copy->recognised);
        return;
    }
    if (unwound->repeatable) {
        StackChunk chunk = {.size = copy->byte_count,
                            .bytes = (const uint8_t *)(copy->words + copy->frame_count)};
        struct node_key root = {.parent =
                                    copy->header.detail == REASON_WAKER ? ROOT_WAKING : ROOT_SWITCH,
                                .value = copy->in_system_call};
        signatures_publish(resolver->signatures, root, unwound,
                           &(StackCopy){.registers[REGISTER_FP] = copy->byte_count,
                                        .chunks = &chunk,
                                        .chunk_count = 1});
    }
    keep(resolver, copy->ticket, unwound->stack);
}

/* References */

/* Sets `entry` if the reference is a signature's id. */
static const TraceStack *follow(const Resolver *resolver, uint32_t reference, uint64_t time_ns,
                                StackIdEntry **entry)
{
    if (reference == STACK_NONE)
        return NULL;
    if (reference == STACK_DROPPED)
        return resolver->missing[STACK_MISSING_BUDGET];
    if (reference == STACK_SHED)
        return resolver->missing[STACK_MISSING_SHED];
    if (reference & STACK_TICKET) {
        const Ticket *ticket = &resolver->tickets[reference % TICKET_COUNT];
        return ticket->number == reference ? ticket->stack
                                           : resolver->missing[STACK_MISSING_BUDGET];
    }
    *entry = stack_ids_find(resolver->ids, reference);
    if (!*entry)
        return resolver->missing[STACK_MISSING_RACE];
    if (!g_hash_table_size(resolver->jits))
        return (*entry)->stack;
    JitNames *names = g_hash_table_lookup(resolver->jits, GSIZE_TO_POINTER((*entry)->space));
    return names ? jit_names_apply(names, (*entry)->stack, time_ns) : (*entry)->stack;
}

static const TraceStack *concatenate(const TraceStack *kernel, const TraceStack *user)
{
    if (kernel->end == STACK_CUT_DEPTH)
        return trace_ref(kernel);
    const TraceFrame *frames[TRACE_MAX_DEPTH];
    uint32_t user_depth = MIN(user->depth, TRACE_MAX_DEPTH - kernel->depth);
    for (uint32_t i = 0; i < kernel->depth + user_depth; i++)
        frames[i] = i < kernel->depth ? kernel->frames[i] : user->frames[i - kernel->depth];

    TraceStackEnd end = user_depth < user->depth ? STACK_CUT_DEPTH : user->end;
    return trace_stack_intern(&(TraceStack){
        .frames = frames,
        .depth = kernel->depth + user_depth,
        .end = trace_stack_is_missing(kernel) ? kernel->end : end,
    });
}

static const TraceStack *join(Resolver *resolver, const TraceStack *kernel, const TraceStack *user)
{
    if (!kernel || !user)
        return kernel ? kernel : user;
    /* The deeper a stack, the fewer slots it may take, which bounds the memory that joins hold. */
    uint32_t slots = JOIN_COUNT / stack_weight(user);
    Join *slot = &resolver->joins[(kernel->object.index * 1021 + user->object.index) % slots];
    if (slot->kernel != kernel || slot->user != user) {
        Join old = *slot;
        *slot = (Join){trace_ref(kernel), trace_ref(user), concatenate(kernel, user)};
        join_clear(&old);
    }
    return slot->whole;
}

/* A user stack mostly comes with the kernel stack of last time. Reusing that join saves two cache
 * misses. */
static const TraceStack *join_as_before(Resolver *resolver, const TraceStack *kernel,
                                        StackIdEntry *user)
{
    if (user->last_kernel != kernel) {
        StackIdEntry old = *user;
        user->last_kernel = trace_ref(kernel);
        user->last_whole = trace_ref(join(resolver, kernel, user->stack));
        trace_unref(old.last_kernel);
        trace_unref(old.last_whole);
    }
    return user->last_whole;
}

ResolvedStack resolver_resolve(Resolver *resolver, struct stack_pair references, uint64_t time_ns)
{
    StackIdEntry *of_kernel, *of_user = NULL;
    const TraceStack *kernel = follow(resolver, references.kernel, time_ns, &of_kernel);
    const TraceStack *user = follow(resolver, references.user, time_ns, &of_user);
    const TraceStack *whole = kernel && of_user && user == of_user->stack
                                  ? join_as_before(resolver, kernel, of_user)
                                  : join(resolver, kernel, user);
    if (whole)
        resolver->counters->ends[whole->end]++;
    return (ResolvedStack){.kernel_part = kernel, .whole = whole};
}
