#include "cli/analysis/stack_totals.h"

#include "cli/analysis/stack_names.h"
#include "lib/events/names_only.h"

struct StackTotals {
    ObjectCache names_only_stacks;
    ObjectCache usual; /* by stack, the first total to which it added */
    bool ignores_thread;
    GHashTable *set;
    GPtrArray *list;
    bool is_exact;
};

static guint hash_stack(const void *key)
{
    const StackTotal *total = key;
    if (total->packed)
        return packed_stack_hash(total->packed) + total->state;
    return (total->stack ? total->stack->object.hash : 0) + total->state;
}

static gboolean same_stack(const void *a, const void *b)
{
    const StackTotal *first = a, *second = b;
    return first->state == second->state && packed_stack_equal(first->packed, second->packed) &&
           (first->packed || first->stack == second->stack);
}

static guint hash_stack_and_name(const void *key)
{
    return hash_stack(key) ^ g_str_hash(thread_name(((const StackTotal *)key)->thread));
}

static gboolean same_stack_and_name(const void *a, const void *b)
{
    const StackTotal *first = a, *second = b;
    return same_stack(a, b) && g_str_equal(thread_name(first->thread), thread_name(second->thread));
}

static guint hash_stack_and_thread(const void *key)
{
    return hash_stack(key) ^ ((const StackTotal *)key)->thread->object.hash;
}

static gboolean same_stack_and_thread(const void *a, const void *b)
{
    return same_stack(a, b) && ((const StackTotal *)a)->thread == ((const StackTotal *)b)->thread;
}

static void free_total(void *data)
{
    StackTotal *total = data;
    trace_unref(total->stack);
    packed_stack_free(total->packed);
    trace_unref(total->thread);
    g_free(total);
}

static StackTotals *make_totals(GHashFunc hash, GEqualFunc same, bool is_exact)
{
    StackTotals *totals = g_new(StackTotals, 1);
    *totals = (StackTotals){
        .names_only_stacks = object_cache_make(trace_release),
        .usual = object_cache_make(NULL),
        .ignores_thread = same == same_stack,
        .set = g_hash_table_new(hash, same),
        .list = g_ptr_array_new_with_free_func(free_total),
        .is_exact = is_exact,
    };
    return totals;
}

StackTotals *stack_totals_new(bool by_thread_name)
{
    return by_thread_name ? make_totals(hash_stack_and_name, same_stack_and_name, false)
                          : make_totals(hash_stack, same_stack, false);
}

StackTotals *stack_totals_new_exact(void)
{
    return make_totals(hash_stack_and_thread, same_stack_and_thread, true);
}

void stack_totals_free(StackTotals *totals)
{
    if (!totals)
        return;
    object_cache_clear(&totals->names_only_stacks);
    object_cache_clear(&totals->usual);
    g_hash_table_unref(totals->set);
    g_ptr_array_unref(totals->list);
    g_free(totals);
}

static StackTotal *find_or_add(StackTotals *totals, const TraceThread *thread, ThreadState state,
                               const TraceStack *stack)
{
    StackTotal key = {totals->is_exact ? stack
                                       : cached_names_only_stack(&totals->names_only_stacks, stack),
                      thread, .state = state};
    if (totals->ignores_thread && stack_weight(key.stack) > 1)
        key.packed = packed_stack_new(g_steal_pointer(&key.stack));
    StackTotal *total = g_hash_table_lookup(totals->set, &key);
    if (total) {
        packed_stack_free(key.packed);
    } else {
        total = g_memdup2(&key, sizeof(key));
        trace_ref(total->stack);
        trace_ref(total->thread);
        g_hash_table_add(totals->set, total);
        g_ptr_array_add(totals->list, total);
    }
    return total;
}

StackTotal *stack_totals_entry(StackTotals *totals, const TraceThread *thread, ThreadState state,
                               const TraceStack *stack)
{
    bool is_cached = stack && totals->ignores_thread;
    StackTotal *usual = is_cached ? object_cache_get(&totals->usual, stack) : NULL;
    StackTotal *total =
        usual && usual->state == state ? usual : find_or_add(totals, thread, state, stack);
    if (is_cached && !usual)
        object_cache_put(&totals->usual, stack, total);
    if (!total->has_other_threads && thread != total->thread)
        total->has_other_threads = !trace_thread_identity_equal(thread, total->thread);
    return total;
}

static int larger_first(const void *a, const void *b)
{
    const StackTotal *first = *(void *const *)a, *second = *(void *const *)b;
    return (first->amount < second->amount) - (first->amount > second->amount);
}

const GPtrArray *stack_totals_top(StackTotals *totals, unsigned limit)
{
    g_ptr_array_sort(totals->list, larger_first);
    for (guint i = 0; i < MIN(limit, totals->list->len); i++) {
        StackTotal *total = totals->list->pdata[i];
        if (total->packed && !total->stack)
            total->stack = packed_stack_unpack(total->packed);
    }
    return totals->list;
}

const GPtrArray *stack_totals_sorted(StackTotals *totals)
{
    return stack_totals_top(totals, G_MAXUINT);
}
