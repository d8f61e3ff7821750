#include "daemon/triggers/snapshot_dir.h"

#include "daemon/store/durable.h"
#include "daemon/store/sharing.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/protocol.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTE_SUFFIX ".json"
#define MAX_SNAPSHOTS 1000 /* however small, for each costs memory and two inodes */

typedef struct Entry {
    char *path;
    uint64_t bytes;
    json_t *note;
    const char *session; /* these are from the note */
    json_int_t owner;
    json_int_t sequence; /* orders them, whatever the wall clock did */
} Entry;

struct SnapshotDir {
    char *directory;
    GPtrArray *entries;       /* oldest first */
    json_int_t last_sequence; /* a shipper counts those that it never saw */
};

static void entry_free(gpointer pointer)
{
    Entry *entry = pointer;
    g_free(entry->path);
    json_decref(entry->note);
    g_free(entry);
}

static char *note_path(const char *path)
{
    return g_strconcat(path, NOTE_SUFFIX, NULL);
}

/* A trace whose note is lost still counts against the budget, as root's and as the oldest. */
static void load(SnapshotDir *dir, const char *path)
{
    struct stat file;
    if (lstat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return;
    g_autofree char *note = note_path(path);
    Entry entry = {g_strdup(path), file.st_size, json_load_file(note, 0, NULL), .session = ""};
    json_unpack(entry.note, "{s:s, s:I, s:I}", "session", &entry.session, "owner", &entry.owner,
                "sequence", &entry.sequence);
    dir->last_sequence = MAX(dir->last_sequence, entry.sequence);
    g_ptr_array_add(dir->entries, g_memdup2(&entry, sizeof entry));
}

static bool is_debris(const char *path)
{
    const char *note = g_strrstr(path, ".d9" NOTE_SUFFIX);
    if (!note || strchr(note, '/'))
        return g_str_has_suffix(path, ".d9" UNFINISHED_SUFFIX);
    g_autofree char *trace = g_strndup(path, note - path + strlen(".d9"));
    return !g_file_test(trace, G_FILE_TEST_EXISTS);
}

static gint compare_entries(gconstpointer a, gconstpointer b)
{
    json_int_t first = (*(Entry *const *)a)->sequence, second = (*(Entry *const *)b)->sequence;
    return (first > second) - (first < second);
}

SnapshotDir *snapshot_dir_open(const char *directory, GError **error)
{
    if (!durable_mkdir(directory)) {
        fail_errno(error, "cannot create %s", directory);
        return NULL;
    }
    g_autoptr(GDir) listing = g_dir_open(directory, 0, error);
    if (!listing)
        return NULL;

    SnapshotDir *dir = g_new(SnapshotDir, 1);
    *dir = (SnapshotDir){g_strdup(directory), g_ptr_array_new_with_free_func(entry_free)};
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (g_str_has_suffix(name, ".d9"))
            load(dir, path);
        else if (is_debris(path))
            unlink(path);
    }
    g_ptr_array_sort(dir->entries, compare_entries);
    return dir;
}

void snapshot_dir_free(SnapshotDir *dir)
{
    if (!dir)
        return;
    g_ptr_array_unref(dir->entries);
    g_free(dir->directory);
    g_free(dir);
}

static char *choose_path(const SnapshotDir *dir, const TriggerHit *hit)
{
    g_autofree char *time = trigger_hit_format_time(hit, "%Y%m%dT%H%M%SZ");
    g_autofree char *stem = g_strdup_printf("%s/%s-%s-%.*s", dir->directory, hit->session, time,
                                            (int)strcspn(hit->rule, ">"), hit->rule);
    char *path = g_strconcat(stem, ".d9", NULL);
    for (unsigned number = 2; g_file_test(path, G_FILE_TEST_EXISTS); number++) {
        g_free(path);
        path = g_strdup_printf("%s-%u.d9", stem, number);
    }
    return path;
}

typedef struct Output {
    const char *path; /* for messages */
    int fd;
    uint64_t size;
} Output;

static bool write_output(void *context, const void *bytes, size_t size, GError **error)
{
    Output *output = context;
    output->size += size;
    return write_all_at(output->fd, output->size - size, bytes, size) ||
           fail_errno(error, "cannot write %s", output->path);
}

/* Reserving the room first spares a full disk a whole copy at each try. */
static bool write_trace(const char *path, const BlockRange *range, GError **error)
{
    AUTO_FD int fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, STORE_FILE_MODE);
    if (fd < 0 || (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)block_range_bytes(range)) < 0 &&
                   errno == ENOSPC))
        return fail_errno(error, "cannot create %s", path);
    sharing_inherit(path);
    return block_range_write(range, write_output, &(Output){path, fd}, error) &&
           (durable_sync(path) || fail_errno(error, "cannot sync %s", path));
}

static bool write_note(const SnapshotDir *dir, const char *path, const TriggerHit *hit,
                       GError **error)
{
    g_autoptr(json_t) note = trigger_hit_json(hit);
    json_object_set_new(note, "sequence", json_integer(dir->last_sequence + 1));
    g_autofree char *text = json_dumps(note, 0);
    if (!durable_write(path, text) || !durable_sync(dir->directory))
        return fail_errno(error, "cannot write %s", path);
    sharing_inherit(path);
    return true;
}

/* The trace gets its name last, so one that has its name is whole and has its note. */
char *snapshot_dir_save(SnapshotDir *dir, const TriggerHit *hit, const BlockRange *range,
                        uint64_t max_bytes, GError **error)
{
    g_autofree char *path = choose_path(dir, hit);
    g_autofree char *unfinished = g_strconcat(path, UNFINISHED_SUFFIX, NULL);
    g_autofree char *note = note_path(path);
    snapshot_dir_make_room(dir, max_bytes, hit, block_range_bytes(range));
    durable_mkdir(dir->directory); /* in case somebody has deleted it */
    if (write_trace(unfinished, range, error) && write_note(dir, note, hit, error) &&
        ((rename(unfinished, path) == 0 && durable_sync(dir->directory)) ||
         fail_errno(error, "cannot create %s", path))) {
        load(dir, path);
        return g_steal_pointer(&path);
    }
    unlink(unfinished);
    unlink(path);
    unlink(note);
    return NULL;
}

static uint64_t used_bytes(const SnapshotDir *dir)
{
    uint64_t bytes = 0;
    for (guint i = 0; i < dir->entries->len; i++)
        bytes += ((const Entry *)dir->entries->pdata[i])->bytes;
    return bytes;
}

typedef struct Usage {
    uint64_t owner_bytes;
    uint64_t session_bytes;
} Usage;

static void add_usage(Usage *usage, const Entry *entry, const Entry *other)
{
    if (other->owner != entry->owner)
        return;
    usage->owner_bytes += other->bytes;
    if (g_str_equal(other->session, entry->session))
        usage->session_bytes += other->bytes;
}

static guint choose_victim(const GPtrArray *entries, const Entry *coming)
{
    g_autoptr(GHashTable) weighed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint victim = 0;
    Usage most = {0};
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        if (!g_hash_table_add(weighed, g_strdup_printf("%lld/%s", entry->owner, entry->session)))
            continue;
        Usage usage = {0};
        add_usage(&usage, entry, coming);
        for (guint j = 0; j < entries->len; j++)
            add_usage(&usage, entry, entries->pdata[j]);
        if (usage.owner_bytes > most.owner_bytes ||
            (usage.owner_bytes == most.owner_bytes && usage.session_bytes > most.session_bytes)) {
            most = usage;
            victim = i;
        }
    }
    return victim;
}

static bool still_exists(const Entry *entry)
{
    return g_file_test(entry->path, G_FILE_TEST_EXISTS);
}

static void discard(SnapshotDir *dir, guint index)
{
    const Entry *entry = dir->entries->pdata[index];
    g_autofree char *note = note_path(entry->path);
    unlink(entry->path);
    unlink(note);
    g_ptr_array_remove_index(dir->entries, index);
}

void snapshot_dir_make_room(SnapshotDir *dir, uint64_t max_bytes, const TriggerHit *coming,
                            uint64_t coming_bytes)
{
    GPtrArray *entries = dir->entries;
    for (guint i = entries->len; i-- > 0;)
        if (!still_exists(entries->pdata[i]))
            discard(dir, i);

    Entry newcomer = {.session = ""};
    if (coming)
        newcomer =
            (Entry){.bytes = coming_bytes, .session = coming->session, .owner = coming->owner};
    while (entries->len && (used_bytes(dir) + newcomer.bytes > max_bytes ||
                            entries->len + (coming != NULL) > MAX_SNAPSHOTS))
        discard(dir, choose_victim(entries, &newcomer));
}

json_t *snapshot_dir_describe(const SnapshotDir *dir)
{
    json_t *list = json_array();
    for (guint i = 0; i < dir->entries->len; i++) {
        const Entry *entry = dir->entries->pdata[i];
        json_t *object =
            json_pack("{s:o, s:o, s:I}", "name", text_json(strrchr(entry->path, '/') + 1), "path",
                      text_json(entry->path), "bytes", (json_int_t)entry->bytes);
        g_autoptr(json_t) note = json_deep_copy(entry->note);
        json_object_update_missing(object, note);
        json_object_del(object, "sequence");
        json_array_append_new(list, object);
    }
    return list;
}
