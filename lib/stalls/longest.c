#include "lib/stalls/longest.h"

StallList stall_list_make(unsigned limit)
{
    StallList list = {g_array_new(false, false, sizeof(Interval)), limit};
    g_array_set_clear_func(list.stalls, interval_release);
    return list;
}

void stall_list_clear(StallList *list)
{
    g_clear_pointer(&list->stalls, g_array_unref);
}

bool stall_list_has_room(const StallList *list, uint64_t length_ns)
{
    return list->stalls->len < list->limit ||
           length_ns > interval_stay_ns(stall_at(list, list->limit - 1));
}

void stall_list_add(StallList *list, const Interval *stall)
{
    for (guint i = list->stalls->len; i-- > 0;) {
        const Interval *known = stall_at(list, i);
        if (known->entered_ns != stall->entered_ns ||
            !trace_thread_identity_equal(known->thread, stall->thread))
            continue;
        if (known->end_ns > stall->end_ns)
            return;
        g_array_remove_index(list->stalls, i);
    }

    guint position = list->stalls->len;
    while (position && interval_stay_ns(stall_at(list, position - 1)) < interval_stay_ns(stall))
        position--;
    Interval kept = interval_keep(stall);
    kept.start_ns = kept.entered_ns;
    g_array_insert_val(list->stalls, position, kept);
    g_array_set_size(list->stalls, MIN(list->stalls->len, list->limit));
}
