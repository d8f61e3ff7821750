#include "lib/stalls/longest.h"

StallList stall_list_make(unsigned limit)
{
    StallList list = {g_array_new(false, false, sizeof(Stall)), limit};
    g_array_set_clear_func(list.stalls, stall_release);
    return list;
}

void stall_list_clear(StallList *list)
{
    g_clear_pointer(&list->stalls, g_array_unref);
}

/* A saturated loop is long by nature, and must not crowd out the rest. */
static uint64_t weight_ns(const Stall *stall)
{
    return stall->kind == STALL_SATURATED ? stall->lost_ns : interval_length_ns(&stall->interval);
}

void stall_list_add(StallList *list, const Stall *stall)
{
    if (list->stalls->len == list->limit &&
        weight_ns(stall) <= weight_ns(stall_at(list, list->limit - 1)))
        return;
    for (guint i = list->stalls->len; i-- > 0;) {
        const Stall *known = stall_at(list, i);
        if (!stalls_are_same(known, stall))
            continue;
        if (known->end_ns > stall->end_ns)
            return;
        g_array_remove_index(list->stalls, i);
    }

    guint position = list->stalls->len;
    while (position && weight_ns(stall_at(list, position - 1)) < weight_ns(stall))
        position--;
    Stall kept = stall_keep(stall);
    g_array_insert_val(list->stalls, position, kept);
    g_array_set_size(list->stalls, MIN(list->stalls->len, list->limit));
}
