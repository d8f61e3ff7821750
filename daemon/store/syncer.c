#include "daemon/store/syncer.h"

#include "daemon/store/disk_queue.h"
#include "daemon/store/durable.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fd.h"

#include <fcntl.h>

/*
 * A loss of power may cost 5 s. An event takes up to 1 s to be written, and a poll up to 1 s to
 * come, which leaves 1 s for the sync itself.
 */
#define SYNC_DELAY_NS (2 * NS_PER_S)

struct Syncer {
    DiskQueue *queue;
    GHashTable *changed; /* paths */
    uint64_t due_ns;
    bool is_failing;

    /* These are the job's while it runs. */
    GHashTable *syncing;
    GError *error;
};

static GHashTable *paths_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void sync_paths(void *context)
{
    Syncer *syncer = context;
    g_autofree const char **paths =
        (const char **)g_hash_table_get_keys_as_array(syncer->syncing, NULL);
    /* With all the writeback started first, the files share one commit of the journal. */
    for (const char **path = paths; *path; path++) {
        AUTO_FD int fd = open(*path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    for (const char **path = paths; *path; path++) {
        if (!durable_sync(*path) && errno != ENOENT && !syncer->error)
            fail_errno(&syncer->error, "cannot sync %s", *path);
    }
}

/* After a failed sync the kernel counts the pages as clean, so another try would prove nothing. */
static void take_result(void *context)
{
    Syncer *syncer = context;
    if (syncer->error && !syncer->is_failing)
        g_warning("the disk may have lost part of a trace: %s", syncer->error->message);
    syncer->is_failing = syncer->error;
    g_clear_error(&syncer->error);
    g_clear_pointer(&syncer->syncing, g_hash_table_unref);
    syncer_poll(syncer, false);
}

Syncer *syncer_new(void)
{
    return g_memdup2(&(Syncer){disk_queue_new("sync"), paths_new()}, sizeof(Syncer));
}

void syncer_free(Syncer *syncer)
{
    if (!syncer)
        return;
    syncer_poll(syncer, true);
    disk_queue_free(syncer->queue);
    g_hash_table_unref(syncer->changed);
    g_free(syncer);
}

void syncer_add(Syncer *syncer, const char *path)
{
    if (!g_hash_table_size(syncer->changed))
        syncer->due_ns = monotonic_ns() + SYNC_DELAY_NS;
    g_hash_table_add(syncer->changed, g_strdup(path));
}

void syncer_poll(Syncer *syncer, bool is_urgent)
{
    if (is_urgent)
        syncer->due_ns = 0;
    if (syncer->syncing || !g_hash_table_size(syncer->changed) || monotonic_ns() < syncer->due_ns)
        return;
    syncer->syncing = syncer->changed;
    syncer->changed = paths_new();
    disk_queue_submit(syncer->queue, sync_paths, take_result, syncer);
}
