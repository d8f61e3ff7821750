#include "cli/ship/ship_state.h"

#include "cli/terminal/output.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/protocol.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define STATE_VERSION 1
#define COUNTS_FORMAT "{s:I, s:I, s:I}"

/* The processes of a shipper that was just killed take a moment to go. */
#define LOCK_ATTEMPTS 100
#define LOCK_PAUSE_US 20000

const char *const ship_file_kind_names[SHIP_KIND_COUNT] = {"snapshots", "segments", "digests"};

/* The directory's mode keeps others out. The files are readable by all, so that the service can
 * still use those that a shipper run by root leaves in its directory. */
static int create_readable(const char *path, int flags)
{
    mode_t mask = umask(022);
    int fd = open(path, flags | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    umask(mask);
    return fd;
}

static bool lock(ShipState *state, const char *directory, GError **error)
{
    g_autofree char *path = g_strconcat(state->path, ".lock", NULL);
    if (g_mkdir_with_parents(directory, 0700) < 0 ||
        (state->lock_fd = create_readable(path, O_RDONLY)) < 0)
        return fail(error, ERROR_FAILED, "cannot keep state in %s: %s; choose another --state-dir",
                    directory, g_strerror(errno));
    for (int i = 0; i < LOCK_ATTEMPTS; i++) {
        if (flock(state->lock_fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        g_usleep(LOCK_PAUSE_US);
    }
    return fail(error, ERROR_FAILED,
                "another dial9ctl ship is sending this data there; stop it, or see how far it is "
                "with --status");
}

static json_t *load(const char *path)
{
    g_autoptr(json_t) document = json_load_file(path, 0, NULL);
    bool is_state = json_integer_value(json_object_get(document, "version")) == STATE_VERSION &&
                    json_is_object(json_object_get(document, "summary"));
    return is_state ? g_steal_pointer(&document) : NULL;
}

static json_t *summary(const ShipState *state)
{
    return json_object_get(state->document, "summary");
}

static void take_kind(ShipState *state, ShipFileKind kind, bool is_taken)
{
    const char *name = ship_file_kind_names[kind];
    ShipFileCounts *counts = &state->counts[kind];
    if (is_taken && !json_is_object(json_object_get(state->document, name)))
        json_object_set_new(state->document, name, json_object());
    state->places[kind] = json_object_get(state->document, name);
    json_unpack(json_object_get(summary(state), name), COUNTS_FORMAT, "shipped", &counts->shipped,
                "waiting", &counts->waiting, "missed", &counts->missed);
    counts->waiting *= is_taken;
}

static char *choose_path(const ShipSettings *settings, const Destination *destination)
{
    g_autofree char *identity =
        g_strconcat(settings->data_directory, "\n", destination->address, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    return g_strdup_printf("%s/%s-%.16s.json", settings->state_directory, destination->name, hash);
}

ShipState *ship_state_open(const ShipSettings *settings, const Destination *destination,
                           GError **error)
{
    g_autoptr(ShipState) state = g_new(ShipState, 1);
    *state = (ShipState){.path = choose_path(settings, destination), .lock_fd = -1};
    if (!lock(state, settings->state_directory, error))
        return NULL;
    if (!(state->document = load(state->path))) {
        if (g_file_test(state->path, G_FILE_TEST_EXISTS))
            output_warning("%s cannot be read, so everything is shipped again", state->path);
        state->document =
            json_pack("{s:i, s:{s:s, s:o, s:o, s:n, s:n}}", "version", STATE_VERSION, "summary",
                      "name", destination->name, "address", text_json(destination->address),
                      "data_dir", text_json(settings->data_directory), "last_delivery", "error");
    }
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++)
        take_kind(state, kind, destination->takes[kind]);
    return g_steal_pointer(&state);
}

void ship_state_free(ShipState *state)
{
    if (!state)
        return;
    g_free(state->path);
    fd_close(&state->lock_fd);
    json_decref(state->document);
    g_free(state->saved_text);
    g_free(state);
}

void ship_state_set_error(ShipState *state, const char *message)
{
    json_object_set_new(summary(state), "error", text_json(message));
}

void ship_state_note_delivery(ShipState *state)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *text = g_date_time_format(now, "%FT%TZ");
    json_object_set_new(summary(state), "last_delivery", json_string(text));
    ship_state_set_error(state, NULL);
}

/* The temporary file has one name, so kills leave no litter. An older state only causes repeats. */
static bool replace_file(const char *path, const char *text, GError **error)
{
    g_autofree char *new_path = g_strconcat(path, ".new", NULL);
    unlink(new_path);
    AUTO_FD int fd = create_readable(new_path, O_WRONLY | O_EXCL);
    if (fd < 0 || dprintf(fd, "%s\n", text) < 0 || fsync(fd) < 0 || rename(new_path, path) < 0)
        return fail_errno(error, "cannot write %s", path);
    return true;
}

bool ship_state_save(ShipState *state, GError **error)
{
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++) {
        const ShipFileCounts *counts = &state->counts[kind];
        if (state->places[kind])
            json_object_set_new(summary(state), ship_file_kind_names[kind],
                                json_pack(COUNTS_FORMAT, "shipped", counts->shipped, "waiting",
                                          counts->waiting, "missed", counts->missed));
    }
    g_autofree char *text = json_dumps(state->document, JSON_COMPACT);
    if (g_strcmp0(text, state->saved_text) != 0 && !replace_file(state->path, text, error))
        return false;
    g_free(state->saved_text);
    state->saved_text = g_steal_pointer(&text);
    return true;
}

json_t *ship_state_describe(const char *path)
{
    g_autoptr(json_t) document = g_str_has_suffix(path, ".json") ? load(path) : NULL;
    return json_incref(json_object_get(document, "summary"));
}
