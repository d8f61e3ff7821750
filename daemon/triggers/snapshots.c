#include "daemon/triggers/snapshots.h"

#include "daemon/triggers/excerpt.h"
#include "lib/base/fd.h"

#include <fcntl.h>

#define MAX_WAITING 32
#define STEP_BYTES (256 << 10)

struct Snapshots {
    Store *store;
    Catalogue *catalogue;
    uint64_t max_bytes;
    GQueue saving; /* Drafts, which are written one at a time */
    guint saving_source;
};

struct Draft {
    Snapshots *snapshots;
    Firing firing;
    Excerpt *excerpt;
    int64_t gathered_ns; /* it has the segments that end before this */

    /* Set once it is being written. */
    char *path;
    char *unfinished_path;
    int fd;
};

Snapshots *snapshots_open(Store *store, uint64_t max_bytes, GError **error)
{
    g_autofree char *directory = g_build_filename(store_directory(store), "snapshots", NULL);
    Catalogue *catalogue = catalogue_open(directory, error);
    if (!catalogue)
        return NULL;
    Snapshots *snapshots = g_new(Snapshots, 1);
    *snapshots = (Snapshots){.store = store, .catalogue = catalogue};
    snapshots_set_budget(snapshots, max_bytes);
    return snapshots;
}

void snapshots_set_budget(Snapshots *snapshots, uint64_t max_bytes)
{
    snapshots->max_bytes = max_bytes;
    catalogue_make_room(snapshots->catalogue, max_bytes, NULL, 0);
}

uint64_t snapshots_bytes(const Snapshots *snapshots)
{
    return catalogue_bytes(snapshots->catalogue);
}

json_t *snapshots_describe(const Snapshots *snapshots, uid_t reader)
{
    return catalogue_describe(snapshots->catalogue, reader);
}

GPtrArray *snapshots_parts(const Snapshots *snapshots, const char *name, uid_t reader)
{
    return catalogue_parts(snapshots->catalogue, name, reader);
}

bool snapshots_are_backed_up(const Snapshots *snapshots)
{
    return snapshots->saving.length >= MAX_WAITING;
}

Draft *draft_new(Snapshots *snapshots, Firing firing, uint64_t since_ns, uint64_t until_ns)
{
    Draft draft = {snapshots, firing, excerpt_new(since_ns, until_ns), (int64_t)since_ns, .fd = -1};
    return g_memdup2(&draft, sizeof draft);
}

static void draft_free(Draft *draft)
{
    firing_clear(&draft->firing);
    excerpt_free(draft->excerpt);
    fd_close(&draft->fd);
    g_free(draft->path);
    g_free(draft->unfinished_path);
    g_free(draft);
}

void draft_gather(Draft *draft)
{
    const History *history = store_find(draft->snapshots->store, draft->firing.session);
    if (!history)
        return;
    g_autoptr(GPtrArray) parts = history_parts(history, draft->gathered_ns, false);
    excerpt_extend(draft->excerpt, parts, draft->snapshots->max_bytes);
    draft->gathered_ns = MAX(draft->gathered_ns, history_end_ns(history));
}

static bool begin_file(Draft *draft, GError **error)
{
    Snapshots *snapshots = draft->snapshots;
    if (!excerpt_settle(draft->excerpt, snapshots->max_bytes, error))
        return false;
    draft->path = catalogue_choose_path(snapshots->catalogue, &draft->firing);
    catalogue_make_room(snapshots->catalogue, snapshots->max_bytes, &draft->firing,
                        excerpt_bytes(draft->excerpt));
    draft->unfinished_path = g_strconcat(draft->path, UNFINISHED_SUFFIX, NULL);
    draft->fd = open(draft->unfinished_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd >= 0 || fail_errno(error, "cannot create %s", draft->path);
}

/* Returns false once there is no more to do: when the file is in place, or after an error. */
static bool write_some(Draft *draft, GError **error)
{
    if (draft->fd < 0)
        return begin_file(draft, error);

    g_autoptr(GByteArray) bytes = g_byte_array_new();
    if (!excerpt_read(draft->excerpt, bytes, STEP_BYTES, error))
        return false;
    for (size_t done = 0; done < bytes->len;) {
        ssize_t count = write(draft->fd, bytes->data + done, bytes->len - done);
        if (count < 0)
            return fail_errno(error, "cannot write %s", draft->path);
        done += count;
    }
    if (!bytes->len)
        catalogue_add(draft->snapshots->catalogue, draft->path, &draft->firing, error);
    return bytes->len > 0;
}

static void conclude(const Draft *draft, const GError *error)
{
    const Firing *firing = &draft->firing;
    if (!error) {
        g_message("session %s fired %s: %s; saved %s%s", firing->session, firing->rule,
                  firing->reason, draft->path,
                  excerpt_is_cut(draft->excerpt) ? ", cut to fit max-snapshot-disk" : "");
        return;
    }
    if (draft->fd >= 0)
        unlink(draft->unfinished_path);
    g_warning("session %s fired %s: %s; its snapshot is lost: %s", firing->session, firing->rule,
              firing->reason, error->message);
}

static gboolean save_step(gpointer context)
{
    Snapshots *snapshots = context;
    g_autoptr(GError) error = NULL;
    Draft *draft = g_queue_peek_head(&snapshots->saving);
    if (!write_some(draft, &error)) {
        conclude(draft, error);
        draft_free(g_queue_pop_head(&snapshots->saving));
    }
    if (snapshots->saving.length)
        return G_SOURCE_CONTINUE;
    snapshots->saving_source = 0;
    return G_SOURCE_REMOVE;
}

void draft_save(Draft *draft)
{
    Snapshots *snapshots = draft->snapshots;
    draft_gather(draft);
    g_queue_push_tail(&snapshots->saving, draft);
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
    catalogue_free(snapshots->catalogue);
    g_free(snapshots);
}
