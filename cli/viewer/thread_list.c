#include "cli/viewer/thread_list.h"

#include "cli/why/chain.h"
#include "lib/stalls/user_code.h"

struct ThreadList {
    GPtrArray *entries; /* thread N is at index N - 1 */
    GHashTable *by_identity;
    ObjectCache by_object;
    GHashTable *with_own_lane; /* by identity; only the keys may be used */
    StandIns *stand_ins;
};

static void free_entry(void *entry)
{
    trace_unref(((ListedThread *)entry)->thread);
    g_free(entry);
}

ThreadList *thread_list_new(const Summary *summary)
{
    ThreadList *list = g_new(ThreadList, 1);
    *list = (ThreadList){
        .entries = g_ptr_array_new_with_free_func(free_entry),
        .by_identity = g_hash_table_new_full(trace_thread_identity_hash,
                                             trace_thread_identity_equal, trace_release, NULL),
        .by_object = object_cache_make(NULL),
        .with_own_lane = g_hash_table_ref(summary->threads_by_identity),
        .stand_ins = stand_ins_new(),
    };
    return list;
}

void thread_list_free(ThreadList *list)
{
    if (!list)
        return;
    g_ptr_array_unref(list->entries);
    g_hash_table_unref(list->by_identity);
    object_cache_clear(&list->by_object);
    g_hash_table_unref(list->with_own_lane);
    stand_ins_free(list->stand_ins);
    g_free(list);
}

static ListedThread *find_or_add(ThreadList *list, const TraceThread *thread)
{
    ListedThread *entry = g_hash_table_lookup(list->by_identity, thread);
    if (!entry) {
        entry = g_new(ListedThread, 1);
        *entry = (ListedThread){trace_ref(thread), list->entries->len + 1};
        g_ptr_array_add(list->entries, entry);
        g_hash_table_insert(list->by_identity, trace_ref(thread), entry);
    }
    return entry;
}

ListedThread *thread_list_entry(ThreadList *list, const TraceThread *thread)
{
    ListedThread *entry = object_cache_get(&list->by_object, thread);
    if (!entry) {
        bool is_summed = !g_hash_table_contains(list->with_own_lane, thread);
        entry = find_or_add(list, is_summed ? stand_in_for(list->stand_ins, thread) : thread);
        entry->is_sum = is_summed;
        object_cache_put(&list->by_object, thread, entry);
    }
    if (entry->thread != thread && !entry->is_sum) {
        trace_unref(entry->thread);
        entry->thread = trace_ref(thread);
    }
    return entry;
}

uint32_t thread_list_number(ThreadList *list, const TraceThread *thread)
{
    bool is_full = list->entries->len >= 2 * MAX_PAGE_THREADS;
    if (!thread || (is_full && !g_hash_table_contains(list->by_identity, thread)))
        return 0;
    return find_or_add(list, thread)->number;
}

static json_t *entry_json(const ListedThread *entry)
{
    const TraceThread *thread = entry->thread;
    g_autofree char *pool = pool_name(thread);
    json_t *times = json_array();
    for (DisplayState display = 0; display < DISPLAY_STATE_COUNT; display++)
        json_array_append_new(times, page_number(entry->display_ns[display]));
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:o}",
                     "pid", page_number(thread->process->pid),
                     "tid", page_number(thread->tid),
                     "name", page_text(thread->name),
                     "pool", page_text(pool),
                     "process", page_text(thread->process->name),
                     "isRecorded", thread_is_recorded(thread),
                     "displayNs", times);
    /* clang-format on */
}

void thread_list_put(const ThreadList *list, Page *page)
{
    const TraceProcess no_process = {.pid = 0};
    const TraceThread nobody = {.process = &no_process};
    json_t *array = json_pack("[o]", entry_json(&(ListedThread){.thread = &nobody}));
    for (guint i = 0; i < list->entries->len; i++)
        json_array_append_new(array, entry_json(list->entries->pdata[i]));
    page_set(page, "threads", array);
}
