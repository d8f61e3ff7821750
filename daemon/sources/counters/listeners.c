#include "daemon/sources/counters/listeners.h"

#include "lib/base/clock.h"

#include <dirent.h>
#include <unistd.h>

#define DESCRIPTORS_PER_STEP 256
#define SOCKET_PREFIX "socket:["

/* A listener that was passed on, or closed by one of its holders, changes nothing in a dump. */
#define SEARCH_PERIOD_NS (10 * NS_PER_S)

void listeners_clear(Listeners *listeners)
{
    network_unref(listeners->network);
    g_clear_pointer(&listeners->held, g_hash_table_unref);
    *listeners = (Listeners){0};
}

static void examine(Listeners *listeners, DIR *descriptors, const char *name)
{
    char link[32] = "";
    if (readlinkat(dirfd(descriptors), name, link, sizeof link - 1) < 0 ||
        !g_str_has_prefix(link, SOCKET_PREFIX))
        return;
    void *key = GSIZE_TO_POINTER(g_ascii_strtoull(link + strlen(SOCKET_PREFIX), NULL, 10));
    if (g_hash_table_contains(listeners->network->listeners, key) &&
        (g_hash_table_size(listeners->held) < MAX_HELD_LISTENERS ||
         g_hash_table_contains(listeners->held, key)))
        g_hash_table_insert(listeners->held, key, GSIZE_TO_POINTER(listeners->search_count));
}

static gboolean was_missed(G_GNUC_UNUSED void *key, void *found_by, void *search)
{
    return found_by != search;
}

static void search_step(Listeners *listeners, pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", tid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return;
    seekdir(descriptors, listeners->position);
    const struct dirent *entry = NULL;
    for (unsigned i = 0; i < DESCRIPTORS_PER_STEP && (entry = readdir(descriptors)); i++)
        examine(listeners, descriptors, entry->d_name);
    listeners->position = entry ? telldir(descriptors) : 0;
    closedir(descriptors);
    if (!listeners->position)
        g_hash_table_foreach_remove(listeners->held, was_missed,
                                    GSIZE_TO_POINTER(listeners->search_count));
}

static bool begin_search(Listeners *listeners)
{
    const Network *network = listeners->network;
    uint64_t now_ns = monotonic_ns();
    if (!listeners->has_run_since_search || !g_hash_table_size(network->listeners) ||
        (listeners->searched_arrivals == network->arrivals &&
         now_ns - listeners->searched_ns < SEARCH_PERIOD_NS))
        return false;
    listeners->search_count++;
    listeners->searched_ns = now_ns;
    listeners->searched_arrivals = network->arrivals;
    listeners->has_run_since_search = false;
    return true;
}

static void follow_namespace(Listeners *listeners, GHashTable *networks, pid_t tid)
{
    Network *network = network_of(networks, tid);
    if (network == listeners->network) {
        network_unref(network);
        return;
    }
    listeners_clear(listeners);
    listeners->network = network;
    listeners->held = g_hash_table_new(NULL, NULL);
}

GPtrArray *listeners_read(Listeners *listeners, GHashTable *networks, pid_t tid, bool has_run,
                          uint64_t round)
{
    GPtrArray *list = g_ptr_array_new();
    if (has_run)
        follow_namespace(listeners, networks, tid);
    listeners->has_run_since_search |= has_run;
    if (!listeners->network)
        return list;
    if (has_run || g_hash_table_size(listeners->held))
        network_refresh(listeners->network, round);
    if (listeners->position || begin_search(listeners))
        search_step(listeners, tid);

    GHashTableIter held;
    g_hash_table_iter_init(&held, listeners->held);
    for (void *key; g_hash_table_iter_next(&held, &key, NULL);) {
        Listener *listener = g_hash_table_lookup(listeners->network->listeners, key);
        if (listener) {
            listener_describe(listener);
            g_ptr_array_add(list, listener);
        } else {
            g_hash_table_iter_remove(&held);
        }
    }
    return list;
}
