/*
 * A session's files are numbered and shipped in order, so the ship state keeps only a mark for
 * each:
 *
 *   passed   every number up to this one is shipped, or counted as missed
 *   seen     the last number known to be finished
 *   birth    when that file began, which tells it from a later one that gets its number
 *   gone_s   since when the session's directory has been missing
 */
#include "cli/ship/backlog.h"

#include "lib/config/session_options.h"
#include "lib/protocol.h"

#include <sys/stat.h>

#define NUMBER_DIGITS 10

/* A digest follows its segment's seal at once, or not at all. */
#define DIGEST_PATIENCE_S 5

/* A live session whose directory was deleted makes it again, and numbers on. */
#define KEEP_GONE_MARK_S 86400

#define QUIET_RECHECK_S 60

typedef struct Numbered {
    json_int_t number;
    bool has_segment;
    bool has_digest;
} Numbered;

typedef struct Listing {
    const char *directory;
    GArray *files; /* of Numbered, in order */
} Listing;

static json_int_t field(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void set_field(json_t *object, const char *name, json_int_t value)
{
    json_object_set_new(object, name, json_integer(value));
}

static const Numbered *file_at(const Listing *listing, guint index)
{
    return &g_array_index(listing->files, Numbered, index);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void list_files(Listing *listing, char **names)
{
    GArray *files = listing->files;
    qsort(names, g_strv_length(names), sizeof(char *), by_name);
    for (; *names; names++) {
        if (strspn(*names, G_CSET_DIGITS) != NUMBER_DIGITS)
            continue;
        Numbered file = {g_ascii_strtoll(*names, NULL, 10),
                         g_str_equal(*names + NUMBER_DIGITS, SEGMENT_SUFFIX),
                         g_str_equal(*names + NUMBER_DIGITS, DIGEST_SUFFIX)};
        if (file.has_digest && files->len &&
            file_at(listing, files->len - 1)->number == file.number)
            g_array_index(files, Numbered, files->len - 1).has_digest = true;
        else if (file.has_segment || file.has_digest)
            g_array_append_val(files, file);
    }
}

static TraceReader *open_file(const Listing *listing, const Numbered *file, const char *suffix)
{
    g_autofree char *path = numbered_path(listing->directory, file->number, suffix);
    return trace_reader_open(path, NULL);
}

static bool is_sealed(const TraceReader *reader)
{
    return reader && trace_reader_segment(reader, reader->segments->len - 1)->sealed;
}

/* Only a session's last file can be unfinished. If a daemon died while writing it, the next daemon
 * seals it. */
static bool is_finished(const Listing *listing, const Numbered *last)
{
    g_autoptr(TraceReader) digest = open_file(listing, last, DIGEST_SUFFIX);
    if (!last->has_segment)
        return is_sealed(digest);
    g_autoptr(TraceReader) segment = open_file(listing, last, SEGMENT_SUFFIX);
    struct stat status;
    return is_sealed(segment) &&
           (is_sealed(digest) || (fstat(segment->fd, &status) == 0 &&
                                  labs(time(NULL) - status.st_ctime) > DIGEST_PATIENCE_S));
}

static json_t *read_birth(const Listing *listing, const Numbered *file)
{
    g_autoptr(TraceReader) reader =
        open_file(listing, file, DIGEST_SUFFIX) ?: open_file(listing, file, SEGMENT_SUFFIX);
    if (!reader)
        return NULL;
    return json_pack("{s:s, s:I, s:I}", "boot_id", trace_reader_segment(reader, 0)->origin.boot_id,
                     "start_ns", (json_int_t)reader->start_ns, "wall_ns",
                     (json_int_t)reader_clock_wall_ns(&reader->clock, reader->start_ns));
}

static bool is_later(const json_t *birth, const json_t *other)
{
    bool is_same_boot =
        json_equal(json_object_get(birth, "boot_id"), json_object_get(other, "boot_id"));
    const char *clock = is_same_boot ? "start_ns" : "wall_ns";
    return field(birth, clock) > field(other, clock);
}

static void give_up_until(json_t *mark, json_int_t number, ShipFileCounts *counts)
{
    if (number <= field(mark, "passed"))
        return;
    counts->missed += number - field(mark, "passed");
    set_field(mark, "passed", number);
}

/* The daemon numbers on from the last file that it finds, which after retention may be none. */
static void rewind_to_reused(json_t *mark, const Listing *listing, ShipFileCounts *counts)
{
    for (guint i = listing->files->len, is_reused = false; i-- > 0;) {
        if (file_at(listing, i)->number > field(mark, "seen"))
            continue;
        g_autoptr(json_t) birth = read_birth(listing, file_at(listing, i));
        if (!birth && !is_reused)
            continue;
        if (birth && !is_later(birth, json_object_get(mark, "birth")))
            return;
        is_reused = true;
        json_int_t before = i ? file_at(listing, i - 1)->number : 0;
        counts->missed += MAX(field(mark, "seen") - MAX(field(mark, "passed"), before), 0);
        set_field(mark, "seen", before);
        set_field(mark, "passed", MIN(field(mark, "passed"), before));
    }
}

static void note_last_finished(json_t *mark, const Listing *listing)
{
    const Numbered *last = file_at(listing, listing->files->len - 1);
    json_t *birth = last->number > field(mark, "seen") ? read_birth(listing, last) : NULL;
    if (!birth)
        return;
    json_object_set_new(mark, "birth", birth);
    set_field(mark, "seen", last->number);
}

static void find_in_session(ShipState *state, ShipFileKind kind, const char *session,
                            const Listing *listing, GArray *waiting)
{
    json_t *mark = json_object_get(state->places[kind], session);
    if (!json_is_object(mark))
        json_object_set_new(state->places[kind], session, mark = json_object());
    json_object_del(mark, "gone_s");
    ShipFileCounts *counts = &state->counts[kind];
    GArray *files = listing->files;
    rewind_to_reused(mark, listing, counts);

    const Numbered *last = file_at(listing, files->len - 1);
    json_int_t last_finished = last->number;
    if (last->number > field(mark, "seen") && !is_finished(listing, last)) {
        last_finished--;
        g_array_set_size(files, files->len - 1);
    }
    if (files->len)
        note_last_finished(mark, listing);

    json_int_t last_missed = last_finished;
    for (guint i = 0; i < files->len; i++) {
        const Numbered *file = file_at(listing, i);
        if (file->number <= field(mark, "passed") || (kind == SHIP_SEGMENT && !file->has_segment))
            continue;
        last_missed = MIN(last_missed, file->number - 1);
        Waiting next = {kind, g_strdup(session), file->number};
        g_array_append_val(waiting, next);
    }
    give_up_until(mark, last_missed, counts);
}

/* A very recent modification time is no version: the next change may get the same time. */
static json_t *directory_version(const char *directory)
{
    struct stat status;
    time_t now = time(NULL);
    if (stat(directory, &status) < 0 || labs(now - status.st_ctime) <= DIGEST_PATIENCE_S + 1)
        return NULL;
    return json_pack("[I, I]", (json_int_t)status.st_ctime, (json_int_t)now / QUIET_RECHECK_S);
}

static bool look_at_session(ShipState *state, ShipFileKind kind, const char *directory,
                            json_t *quiet, GArray *waiting, GError **error)
{
    const char *session = strrchr(directory, '/') + 1;
    g_autoptr(json_t) version = directory_version(directory);
    if (json_equal(version, json_object_get(quiet, session)))
        return true;
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) names = list_data_directory(directory, &cause);
    if (!names && g_file_test(directory, G_FILE_TEST_IS_DIR))
        return fail(error, cause->code, "%s", cause->message);

    g_autoptr(GArray) files = g_array_new(false, false, sizeof(Numbered));
    Listing listing = {directory, files};
    guint waiting_before = waiting->len;
    if (names)
        list_files(&listing, names);
    if (files->len)
        find_in_session(state, kind, session, &listing, waiting);
    if (version && waiting->len == waiting_before)
        json_object_set(quiet, session, version);
    return true;
}

static void settle_gone_sessions(ShipState *state, ShipFileKind kind, const json_t *present,
                                 json_t *quiet)
{
    const char *session;
    json_t *mark;
    void *next;
    json_object_foreach_safe (state->places[kind], next, session, mark) {
        if (json_object_get(present, session))
            continue;
        json_object_del(quiet, session);
        give_up_until(mark, field(mark, "seen"), &state->counts[kind]);
        if (!field(mark, "gone_s"))
            set_field(mark, "gone_s", time(NULL));
        if (time(NULL) - field(mark, "gone_s") > KEEP_GONE_MARK_S)
            json_object_del(state->places[kind], session);
    }
}

bool backlog_find_numbered(ShipState *state, ShipFileKind kind, const char *data_directory,
                           json_t *quiet, GArray *waiting, GError **error)
{
    g_autofree char *parent = g_build_filename(data_directory, "sessions", NULL);
    g_auto(GStrv) sessions = list_data_directory(parent, error);
    if (!sessions)
        return false;
    g_autoptr(json_t) present = json_object();
    for (char **session = sessions; *session; session++) {
        if (!session_name_is_valid(*session))
            continue;
        g_autofree char *directory = g_build_filename(parent, *session, NULL);
        json_object_set_new(present, *session, json_true());
        if (!look_at_session(state, kind, directory, quiet, waiting, error))
            return false;
    }
    settle_gone_sessions(state, kind, present, quiet);
    return true;
}

void backlog_pass_numbered(ShipState *state, const Waiting *file)
{
    json_t *mark = json_object_get(state->places[file->kind], file->name);
    give_up_until(mark, (json_int_t)file->number - 1, &state->counts[file->kind]);
    set_field(mark, "passed", (json_int_t)file->number);
}
