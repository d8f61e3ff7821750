#include "cli/ship/uploader.h"

#include "cli/ship/backlog.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/protocol.h"

#define LOOK_INTERVAL_NS NS_PER_S
#define FIRST_BACK_OFF_NS NS_PER_S
#define MAX_BACK_OFF_NS (60 * NS_PER_S)

typedef struct Uploader {
    const Destination *destination;
    ShipState *state;
    const ShipSettings *settings;
    bool is_checked;
    json_t *quiet[SHIP_KIND_COUNT];
    uint64_t snapshots_sought_ns;
    json_int_t missed_told[SHIP_KIND_COUNT];
    uint64_t back_off_ns; /* 0 while all is well */
} Uploader;

static Uploader uploader_make(const Route *route, const ShipSettings *settings)
{
    Uploader uploader = {&route->destination, route->state, settings};
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++) {
        uploader.quiet[kind] = json_object();
        uploader.missed_told[kind] = route->state->counts[kind].missed;
    }
    return uploader;
}

static void uploader_clear(Uploader *uploader)
{
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++)
        json_decref(uploader->quiet[kind]);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Uploader, uploader_clear)

static bool save(Uploader *uploader, GError **error)
{
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++) {
        json_int_t missed = uploader->state->counts[kind].missed;
        if (missed > uploader->missed_told[kind])
            output_warning("%s: missed %s %s, deleted before they were shipped or unreadable; to "
                           "keep them longer, raise the daemon's limits",
                           uploader->destination->name,
                           count_text(missed - uploader->missed_told[kind]).text,
                           ship_file_kind_names[kind]);
        uploader->missed_told[kind] = missed;
    }
    return ship_state_save(uploader->state, error);
}

static void note_success(Uploader *uploader)
{
    if (uploader->back_off_ns)
        output_message("%s: shipping again", uploader->destination->name);
    uploader->back_off_ns = 0;
    ship_state_set_error(uploader->state, NULL);
}

static void pass(const Uploader *uploader, const Waiting *entry, bool is_shipped)
{
    ShipFileCounts *counts = &uploader->state->counts[entry->kind];
    (entry->kind == SHIP_SNAPSHOT ? backlog_pass_snapshot : backlog_pass_numbered)(uploader->state,
                                                                                   entry);
    counts->waiting--;
    counts->shipped += is_shipped;
    counts->missed += !is_shipped;
}

/* Gives NULL, and succeeds, for a file that can never be shipped: it must not block the rest. */
static bool read_file(const Uploader *uploader, const Waiting *entry, ShipFile **file,
                      GError **error)
{
    const ShipSettings *settings = uploader->settings;
    bool is_snapshot = entry->kind == SHIP_SNAPSHOT;
    g_autofree char *path = g_build_filename(
        settings->data_directory, is_snapshot ? "snapshots" : "sessions", entry->name, NULL);
    g_autoptr(GError) cause = NULL;
    *file = is_snapshot
                ? ship_file_read_snapshot(path, settings->host, &cause)
                : ship_file_read_numbered(entry->kind, path, entry->number, settings->host, &cause);
    if (cause && (cause->code == ERROR_FAILED || cause->code == ERROR_DENIED))
        return fail(error, cause->code, "%s", cause->message);
    if (cause && cause->code != ERROR_NOT_FOUND)
        output_warning("%s: %s", uploader->destination->name, cause->message);
    return true;
}

/* A digest is in memory by now, but retention may take a file from under the destination. */
static bool has_vanished(const ShipFile *file)
{
    return file->kind != SHIP_DIGEST && !g_file_test(file->path, G_FILE_TEST_EXISTS);
}

static bool ship_batch(Uploader *uploader, const Waiting *entries, guint count, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)ship_file_free);
    g_autofree bool *is_aboard = g_new0(bool, count);
    for (guint i = 0; i < count; i++) {
        ShipFile *file;
        if (!read_file(uploader, &entries[i], &file, error))
            return false;
        is_aboard[i] = file != NULL;
        if (file)
            g_ptr_array_add(files, file);
    }

    const Destination *destination = uploader->destination;
    bool has_arrived = files->len && destination->deliver(destination->context, files, error);
    if (has_arrived) {
        ship_state_note_delivery(uploader->state);
        note_success(uploader);
    } else if (files->len == 1 && has_vanished(files->pdata[0])) {
        g_clear_error(error);
    } else if (files->len) {
        return false;
    }
    for (guint i = 0; i < count; i++)
        pass(uploader, &entries[i], has_arrived && is_aboard[i]);
    return save(uploader, error);
}

static bool ship_next(Uploader *uploader, const GArray *waiting, guint *next, GError **error)
{
    guint first = *next;
    *next = MIN(first + uploader->destination->max_batch, waiting->len);
    return ship_batch(uploader, &g_array_index(waiting, Waiting, first), *next - first, error);
}

static bool find(Uploader *uploader, ShipFileKind kind, GArray *waiting, GError **error)
{
    if (!uploader->destination->takes[kind])
        return true;
    ShipState *state = uploader->state;
    const char *directory = uploader->settings->data_directory;
    guint before = waiting->len;
    if (kind == SHIP_SNAPSHOT
            ? !backlog_find_snapshots(state, directory, waiting, error)
            : !backlog_find_numbered(state, kind, directory, uploader->quiet[kind], waiting, error))
        return false;
    state->counts[kind].waiting = waiting->len - before;
    return true;
}

static bool check(Uploader *uploader, GError **error)
{
    const Destination *destination = uploader->destination;
    uploader->is_checked = uploader->is_checked || !destination->check ||
                           destination->check(destination->context, error);
    return uploader->is_checked;
}

static bool ship_snapshots(Uploader *uploader, GError **error)
{
    g_autoptr(GArray) waiting = waiting_array_new();
    bool is_well = find(uploader, SHIP_SNAPSHOT, waiting, error) && save(uploader, error) &&
                   check(uploader, error);
    for (guint next = 0; is_well && next < waiting->len;)
        is_well = ship_next(uploader, waiting, &next, error);
    uploader->snapshots_sought_ns = monotonic_ns();
    return is_well;
}

/* A round has a fixed list, so no session starves another. Only snapshots jump the queue. */
static bool make_round(Uploader *uploader, GError **error)
{
    g_autoptr(GArray) waiting = waiting_array_new();
    bool is_well = find(uploader, SHIP_SEGMENT, waiting, error) &&
                   find(uploader, SHIP_DIGEST, waiting, error) && ship_snapshots(uploader, error);
    for (guint next = 0; is_well && next < waiting->len;) {
        is_well = ship_next(uploader, waiting, &next, error) &&
                  (monotonic_ns() - uploader->snapshots_sought_ns < LOOK_INTERVAL_NS ||
                   ship_snapshots(uploader, error));
    }
    if (is_well)
        note_success(uploader);
    else
        ship_state_set_error(uploader->state, (*error)->message);
    return save(uploader, is_well ? error : NULL) && is_well;
}

bool uploader_run_once(const Route *route, const ShipSettings *settings, GError **error)
{
    g_auto(Uploader) uploader = uploader_make(route, settings);
    return make_round(&uploader, error);
}

/* Half of the delay is random, so that a fleet does not return to a server all at once. */
static uint64_t next_back_off_ns(Uploader *uploader)
{
    uploader->back_off_ns = CLAMP(2 * uploader->back_off_ns, FIRST_BACK_OFF_NS, MAX_BACK_OFF_NS);
    return (uint64_t)((double)uploader->back_off_ns * g_random_double_range(0.5, 1));
}

void uploader_run_always(const Route *route, const ShipSettings *settings)
{
    g_auto(Uploader) uploader = uploader_make(route, settings);
    for (;;) {
        g_autoptr(GError) error = NULL;
        uint64_t pause_ns = LOOK_INTERVAL_NS;
        if (!make_round(&uploader, &error)) {
            pause_ns = next_back_off_ns(&uploader);
            output_warning("%s: %s. Trying again in %s", route->destination.name, error->message,
                           duration_text(pause_ns).text);
        }
        g_usleep(pause_ns / NS_PER_US);
    }
}
