#include "daemon/triggers/snapshots.h"

#include "daemon/triggers/block_range.h"
#include "lib/base/fd.h"

#include <fcntl.h>

#define MAX_WAITING 32
#define STEP_BYTES (256 << 10)

struct Snapshots {
    Store *store;
    SnapshotDir *dir;
    uint64_t max_bytes;
    GQueue saving; /* PendingSnapshots, which are written one at a time */
    guint saving_source;
};

struct PendingSnapshot {
    Snapshots *snapshots;
    TriggerHit hit;
    BlockRange *range;
    int64_t gathered_ns; /* it has the segments that end before this */

    /* Set once it is being written. */
    char *path;
    char *unfinished_path;
    int fd;
};

Snapshots *snapshots_open(Store *store, uint64_t max_bytes, GError **error)
{
    g_autofree char *directory = g_build_filename(store_directory(store), "snapshots", NULL);
    SnapshotDir *dir = snapshot_dir_open(directory, error);
    if (!dir)
        return NULL;
    Snapshots *snapshots = g_new(Snapshots, 1);
    *snapshots = (Snapshots){.store = store, .dir = dir};
    snapshots_set_budget(snapshots, max_bytes);
    return snapshots;
}

void snapshots_set_budget(Snapshots *snapshots, uint64_t max_bytes)
{
    snapshots->max_bytes = max_bytes;
    snapshot_dir_make_room(snapshots->dir, max_bytes, NULL, 0);
}

uint64_t snapshots_bytes(const Snapshots *snapshots)
{
    return snapshot_dir_bytes(snapshots->dir);
}

json_t *snapshots_describe(const Snapshots *snapshots, uid_t reader)
{
    return snapshot_dir_describe(snapshots->dir, reader);
}

GPtrArray *snapshots_chunks(const Snapshots *snapshots, const char *name, uid_t reader)
{
    return snapshot_dir_chunks(snapshots->dir, name, reader);
}

bool snapshots_are_backed_up(const Snapshots *snapshots)
{
    return snapshots->saving.length >= MAX_WAITING;
}

PendingSnapshot *pending_snapshot_new(Snapshots *snapshots, TriggerHit hit, uint64_t since_ns,
                                      uint64_t until_ns)
{
    PendingSnapshot pending = {snapshots, hit, block_range_new(since_ns, until_ns),
                               (int64_t)since_ns, .fd = -1};
    return g_memdup2(&pending, sizeof pending);
}

static void pending_snapshot_free(PendingSnapshot *pending)
{
    trigger_hit_clear(&pending->hit);
    block_range_free(pending->range);
    fd_close(&pending->fd);
    g_free(pending->path);
    g_free(pending->unfinished_path);
    g_free(pending);
}

void pending_snapshot_gather(PendingSnapshot *pending)
{
    const History *history = store_find(pending->snapshots->store, pending->hit.session);
    if (!history)
        return;
    g_autoptr(GPtrArray) chunks = history_chunks(history, pending->gathered_ns, false);
    block_range_extend(pending->range, chunks, pending->snapshots->max_bytes);
    pending->gathered_ns = MAX(pending->gathered_ns, history_end_ns(history));
}

static bool begin_file(PendingSnapshot *pending, GError **error)
{
    Snapshots *snapshots = pending->snapshots;
    if (!block_range_settle(pending->range, snapshots->max_bytes, error))
        return false;
    pending->path = snapshot_dir_choose_path(snapshots->dir, &pending->hit);
    snapshot_dir_make_room(snapshots->dir, snapshots->max_bytes, &pending->hit,
                           block_range_bytes(pending->range));
    pending->unfinished_path = g_strconcat(pending->path, UNFINISHED_SUFFIX, NULL);
    pending->fd = open(pending->unfinished_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return pending->fd >= 0 || fail_errno(error, "cannot create %s", pending->path);
}

/* Returns false once there is no more to do: when the file is in place, or after an error. */
static bool write_some(PendingSnapshot *pending, GError **error)
{
    if (pending->fd < 0)
        return begin_file(pending, error);

    g_autoptr(GByteArray) bytes = g_byte_array_new();
    if (!block_range_read(pending->range, bytes, STEP_BYTES, error))
        return false;
    for (size_t done = 0; done < bytes->len;) {
        ssize_t count = write(pending->fd, bytes->data + done, bytes->len - done);
        if (count < 0)
            return fail_errno(error, "cannot write %s", pending->path);
        done += count;
    }
    if (!bytes->len)
        snapshot_dir_add(pending->snapshots->dir, pending->path, &pending->hit, error);
    return bytes->len > 0;
}

static void conclude(const PendingSnapshot *pending, const GError *error)
{
    const TriggerHit *hit = &pending->hit;
    if (!error) {
        g_message("session %s fired %s: %s; saved %s%s", hit->session, hit->rule, hit->reason,
                  pending->path,
                  block_range_is_cut(pending->range) ? ", cut to fit max-snapshot-disk" : "");
        return;
    }
    if (pending->fd >= 0)
        unlink(pending->unfinished_path);
    g_warning("session %s fired %s: %s; its snapshot is lost: %s", hit->session, hit->rule,
              hit->reason, error->message);
}

static gboolean save_step(gpointer context)
{
    Snapshots *snapshots = context;
    g_autoptr(GError) error = NULL;
    PendingSnapshot *pending = g_queue_peek_head(&snapshots->saving);
    if (!write_some(pending, &error)) {
        conclude(pending, error);
        pending_snapshot_free(g_queue_pop_head(&snapshots->saving));
    }
    if (snapshots->saving.length)
        return G_SOURCE_CONTINUE;
    snapshots->saving_source = 0;
    return G_SOURCE_REMOVE;
}

void pending_snapshot_save(PendingSnapshot *pending)
{
    Snapshots *snapshots = pending->snapshots;
    pending_snapshot_gather(pending);
    g_queue_push_tail(&snapshots->saving, pending);
    /* At this priority it takes turns with the rings. At a lower one, a busy host would starve it.
     */
    if (!snapshots->saving_source)
        snapshots->saving_source = g_idle_add_full(G_PRIORITY_DEFAULT, save_step, snapshots, NULL);
}

void snapshots_free(Snapshots *snapshots)
{
    if (!snapshots)
        return;
    g_clear_handle_id(&snapshots->saving_source, g_source_remove);
    while (snapshots->saving.length)
        save_step(snapshots);
    snapshot_dir_free(snapshots->dir);
    g_free(snapshots);
}
