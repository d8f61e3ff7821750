#include "daemon/sources/uprobes/calls.h"

#include <glib.h>

#define GENERATION_CALLS 65536

/* Calls that never end would pile up, so when one table is full the one before it is dropped. */
struct Calls {
    GHashTable *recent; /* a set of Call */
    GHashTable *older;
};

static guint hash_call(const void *data)
{
    const Call *call = data;
    return (call->sp + call->function * 0x9e3779b97f4a7c15U) * 0x9e3779b97f4a7c15U >> 32;
}

/* Not by thread: a coroutine's stack may serve several, and each entry must replace the last. */
static gboolean is_same_place(const void *left, const void *right)
{
    const Call *a = left, *b = right;
    return a->function == b->function && a->sp == b->sp;
}

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(hash_call, is_same_place, g_free, NULL);
}

Calls *calls_new(void)
{
    return g_memdup2(&(Calls){table_new(), table_new()}, sizeof(Calls));
}

void calls_free(Calls *calls)
{
    if (!calls)
        return;
    g_hash_table_unref(calls->recent);
    g_hash_table_unref(calls->older);
    g_free(calls);
}

unsigned calls_enter(Calls *calls, const Call *entry)
{
    unsigned unended = g_hash_table_remove(calls->older, entry);
    if (g_hash_table_size(calls->recent) == GENERATION_CALLS) {
        unended += g_hash_table_size(calls->older);
        g_hash_table_unref(calls->older);
        *calls = (Calls){table_new(), calls->recent};
    }
    return unended + !g_hash_table_add(calls->recent, g_memdup2(entry, sizeof *entry));
}

static GHashTable *table_of(const Calls *calls, const Call *call)
{
    return g_hash_table_contains(calls->recent, call) ? calls->recent : calls->older;
}

unsigned calls_hand_over(Calls *calls, const Call *passing)
{
    GHashTable *table = table_of(calls, passing);
    Call *found = g_hash_table_lookup(table, passing);
    if (found)
        found->handovers += passing->handovers;
    return found && found->handovers < 0 && g_hash_table_remove(table, passing);
}

bool calls_leave(Calls *calls, const Call *leaving, Call *entry)
{
    GHashTable *table = table_of(calls, leaving);
    const Call *found = g_hash_table_lookup(table, leaving);
    if (!found || found->return_address != leaving->return_address)
        return false;
    *entry = *found;
    g_hash_table_remove(table, leaving);
    return true;
}
