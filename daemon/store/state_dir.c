#include "daemon/store/state_dir.h"

#include "daemon/store/durable.h"
#include "lib/base/error.h"

#include <stdio.h>
#include <unistd.h>

#define SUFFIX ".json"
#define RETRY_SECONDS 1

typedef struct Change {
    char *path;
    char *text; /* NULL removes the file */
    bool old_is_wrong;
    GError *error;
} Change;

struct StateDir {
    char *directory;
    DiskQueue *queue;
    GHashTable *waiting; /* Changes by path */
    GHashTable *running; /* the same, of the job in the queue; or NULL */
    guint retry_timer;
    bool is_failing;
};

static void change_free(gpointer pointer)
{
    Change *change = pointer;
    g_free(change->path);
    g_free(change->text);
    g_clear_error(&change->error);
    g_free(change);
}

static GHashTable *changes_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, change_free);
}

static bool replace(const char *directory, const Change *change, GError **error)
{
    g_autofree char *new_path = g_strconcat(change->path, ".new", NULL);
    if (durable_mkdir(directory) && durable_write(new_path, change->text) &&
        rename(new_path, change->path) == 0)
        return true;
    fail_errno(error, "cannot write %s", change->path);
    unlink(new_path);
    if (change->old_is_wrong && !durable_write(change->path, change->text))
        unlink(change->path);
    return false;
}

static void make_changes(void *context)
{
    const StateDir *dir = context;
    g_autoptr(GList) changes = g_hash_table_get_values(dir->running);
    for (const GList *link = changes; link; link = link->next) {
        Change *change = link->data;
        if (change->text)
            replace(dir->directory, change, &change->error);
        else if (unlink(change->path) < 0 && errno != ENOENT)
            fail_errno(&change->error, "cannot delete %s", change->path);
    }
    int sync_errno = durable_sync(dir->directory) || errno == ENOENT ? 0 : errno;
    for (const GList *link = changes; sync_errno && link; link = link->next) {
        Change *change = link->data;
        errno = sync_errno;
        if (!change->error)
            fail_errno(&change->error, "cannot sync %s", dir->directory);
    }
}

static void submit(StateDir *dir);

static gboolean retry(gpointer context)
{
    StateDir *dir = context;
    dir->retry_timer = 0;
    submit(dir);
    return G_SOURCE_REMOVE;
}

static void take_results(void *context)
{
    StateDir *dir = context;
    g_autoptr(GHashTable) changes = g_steal_pointer(&dir->running);
    bool has_new_changes = g_hash_table_size(dir->waiting), has_failed = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, changes);
    for (Change *change; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&change);) {
        if (!change->error || g_hash_table_contains(dir->waiting, change->path))
            continue;
        if (!dir->is_failing)
            g_warning("a restart would miss a change: %s", change->error->message);
        has_failed = true;
        g_clear_error(&change->error);
        g_hash_table_iter_steal(&iterator);
        g_hash_table_replace(dir->waiting, change->path, change);
    }
    dir->is_failing = has_failed;
    if (has_new_changes)
        submit(dir);
    else if (has_failed && !dir->retry_timer)
        dir->retry_timer = g_timeout_add_seconds(RETRY_SECONDS, retry, dir);
}

static void submit(StateDir *dir)
{
    if (dir->running || !g_hash_table_size(dir->waiting))
        return;
    dir->running = dir->waiting;
    dir->waiting = changes_new();
    disk_queue_submit(dir->queue, make_changes, take_results, dir);
}

StateDir *state_dir_new(const char *directory, const char *thread_name)
{
    StateDir dir = {g_strdup(directory), disk_queue_new(thread_name), changes_new()};
    return g_memdup2(&dir, sizeof dir);
}

void state_dir_free(StateDir *dir)
{
    if (!dir)
        return;
    submit(dir);
    disk_queue_free(dir->queue);
    g_clear_handle_id(&dir->retry_timer, g_source_remove);
    g_hash_table_unref(dir->waiting);
    g_free(dir->directory);
    g_free(dir);
}

static void add_change(StateDir *dir, Change description)
{
    Change *change = g_memdup2(&description, sizeof description);
    g_hash_table_replace(dir->waiting, change->path, change);
    submit(dir);
}

void state_dir_put(StateDir *dir, const char *name, const json_t *state, bool old_is_wrong)
{
    add_change(dir, (Change){state_dir_path(dir, name), json_dumps(state, 0), old_is_wrong});
}

void state_dir_remove(StateDir *dir, const char *name)
{
    add_change(dir, (Change){state_dir_path(dir, name)});
}

DiskQueue *state_dir_queue(const StateDir *dir)
{
    return dir->queue;
}

char *state_dir_path(const StateDir *dir, const char *name)
{
    return g_strconcat(dir->directory, "/", name, SUFFIX, NULL);
}

GStrv state_dir_list(const StateDir *dir)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autoptr(GDir) entries = g_dir_open(dir->directory, 0, NULL);
    for (const char *file; entries && (file = g_dir_read_name(entries));) {
        if (!g_str_has_suffix(file, SUFFIX))
            continue;
        g_autofree char *name = g_strndup(file, strlen(file) - strlen(SUFFIX));
        g_strv_builder_add(names, name);
    }
    return g_strv_builder_end(names);
}
