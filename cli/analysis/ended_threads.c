#include "cli/analysis/ended_threads.h"

#include "lib/digest/digest.h"
#include "lib/stalls/user_code.h"

#define MAX_STAND_INS 1000

struct StandIns {
    GHashTable *by_names;
};

StandIns *stand_ins_new(void)
{
    StandIns *stand_ins = g_new(StandIns, 1);
    stand_ins->by_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, trace_release);
    return stand_ins;
}

void stand_ins_free(StandIns *stand_ins)
{
    if (stand_ins)
        g_hash_table_unref(stand_ins->by_names);
    g_free(stand_ins);
}

/* Returns NULL if the names are new and there are `limit` stand-ins already. */
static const TraceThread *find_or_add(StandIns *stand_ins, const char *process_name,
                                      const char *pool, unsigned limit)
{
    g_autofree char *key = g_strdup_printf("%zu %s%s", strlen(pool), pool, process_name);
    const TraceThread *stand_in = g_hash_table_lookup(stand_ins->by_names, key);
    unsigned count = g_hash_table_size(stand_ins->by_names);
    if (stand_in || count >= limit)
        return stand_in;

    /* A thread's identity is its id and its birth, so each stand-in needs a birth of its own. */
    const TraceProcess *process =
        trace_process_intern(&(TraceProcess){.born_ns = count + 1, .name = process_name});
    stand_in =
        trace_thread_intern(&(TraceThread){.process = process, .born_ns = count + 1, .name = pool});
    trace_unref(process);
    g_hash_table_insert(stand_ins->by_names, g_steal_pointer(&key), (void *)stand_in);
    return stand_in;
}

const TraceThread *stand_in_for(StandIns *stand_ins, const TraceThread *thread)
{
    g_autofree char *pool = pool_name(thread);
    return find_or_add(stand_ins, thread->process->name ?: "", pool, MAX_STAND_INS)
               ?: find_or_add(stand_ins, OTHER_NAME, OTHER_NAME, G_MAXUINT);
}
