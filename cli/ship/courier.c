#include "cli/ship/courier.h"

#include "cli/ship/backlog.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/protocol.h"

#define LOOK_INTERVAL_NS NS_PER_S
#define FIRST_BACK_OFF_NS NS_PER_S
#define MAX_BACK_OFF_NS (60 * NS_PER_S)

typedef struct Courier {
    const Destination *destination;
    Ledger *ledger;
    const ShipSettings *settings;
    bool is_checked;
    json_t *quiet[PARCEL_KIND_COUNT];
    uint64_t snapshots_sought_ns;
    json_int_t missed_told[PARCEL_KIND_COUNT];
    uint64_t back_off_ns; /* 0 while all is well */
} Courier;

static Courier courier_make(const Route *route, const ShipSettings *settings)
{
    Courier courier = {&route->destination, route->ledger, settings};
    for (ParcelKind kind = 0; kind < PARCEL_KIND_COUNT; kind++) {
        courier.quiet[kind] = json_object();
        courier.missed_told[kind] = route->ledger->counts[kind].missed;
    }
    return courier;
}

static void courier_clear(Courier *courier)
{
    for (ParcelKind kind = 0; kind < PARCEL_KIND_COUNT; kind++)
        json_decref(courier->quiet[kind]);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Courier, courier_clear)

static bool save(Courier *courier, GError **error)
{
    for (ParcelKind kind = 0; kind < PARCEL_KIND_COUNT; kind++) {
        json_int_t missed = courier->ledger->counts[kind].missed;
        if (missed > courier->missed_told[kind])
            output_warning("%s: missed %s %s, deleted before they were shipped or unreadable; to "
                           "keep them longer, raise the daemon's limits",
                           courier->destination->name,
                           count_text(missed - courier->missed_told[kind]).text,
                           parcel_kind_names[kind]);
        courier->missed_told[kind] = missed;
    }
    return ledger_save(courier->ledger, error);
}

static void note_success(Courier *courier)
{
    if (courier->back_off_ns)
        output_message("%s: shipping again", courier->destination->name);
    courier->back_off_ns = 0;
    ledger_set_error(courier->ledger, NULL);
}

static void pass(const Courier *courier, const Waiting *file, bool is_shipped)
{
    ParcelCounts *counts = &courier->ledger->counts[file->kind];
    (file->kind == PARCEL_SNAPSHOT ? backlog_pass_snapshot : backlog_pass_numbered)(courier->ledger,
                                                                                    file);
    counts->waiting--;
    counts->shipped += is_shipped;
    counts->missed += !is_shipped;
}

/* Gives NULL, and succeeds, for a file that can never be shipped: it must not block the rest. */
static bool read_parcel(const Courier *courier, const Waiting *file, Parcel **parcel,
                        GError **error)
{
    const ShipSettings *settings = courier->settings;
    bool is_snapshot = file->kind == PARCEL_SNAPSHOT;
    g_autofree char *path = g_build_filename(
        settings->data_directory, is_snapshot ? "snapshots" : "sessions", file->name, NULL);
    g_autoptr(GError) cause = NULL;
    *parcel = is_snapshot
                  ? parcel_read_snapshot(path, settings->host, &cause)
                  : parcel_read_numbered(file->kind, path, file->number, settings->host, &cause);
    if (cause && (cause->code == ERROR_FAILED || cause->code == ERROR_DENIED))
        return fail(error, cause->code, "%s", cause->message);
    if (cause && cause->code != ERROR_NOT_FOUND)
        output_warning("%s: %s", courier->destination->name, cause->message);
    return true;
}

/* A digest is in memory by now, but retention may take a file from under the destination. */
static bool has_vanished(const Parcel *parcel)
{
    return parcel->kind != PARCEL_DIGEST && !g_file_test(parcel->path, G_FILE_TEST_EXISTS);
}

static bool ship_batch(Courier *courier, const Waiting *files, guint count, GError **error)
{
    g_autoptr(GPtrArray) parcels = g_ptr_array_new_with_free_func((GDestroyNotify)parcel_free);
    g_autofree bool *is_aboard = g_new0(bool, count);
    for (guint i = 0; i < count; i++) {
        Parcel *parcel;
        if (!read_parcel(courier, &files[i], &parcel, error))
            return false;
        is_aboard[i] = parcel != NULL;
        if (parcel)
            g_ptr_array_add(parcels, parcel);
    }

    const Destination *destination = courier->destination;
    bool has_arrived = parcels->len && destination->deliver(destination->context, parcels, error);
    if (has_arrived) {
        ledger_note_delivery(courier->ledger);
        note_success(courier);
    } else if (parcels->len == 1 && has_vanished(parcels->pdata[0])) {
        g_clear_error(error);
    } else if (parcels->len) {
        return false;
    }
    for (guint i = 0; i < count; i++)
        pass(courier, &files[i], has_arrived && is_aboard[i]);
    return save(courier, error);
}

static bool ship_next(Courier *courier, const GArray *waiting, guint *next, GError **error)
{
    guint first = *next;
    *next = MIN(first + courier->destination->max_batch, waiting->len);
    return ship_batch(courier, &g_array_index(waiting, Waiting, first), *next - first, error);
}

static bool find(Courier *courier, ParcelKind kind, GArray *waiting, GError **error)
{
    if (!courier->destination->takes[kind])
        return true;
    Ledger *ledger = courier->ledger;
    const char *directory = courier->settings->data_directory;
    guint before = waiting->len;
    if (kind == PARCEL_SNAPSHOT
            ? !backlog_find_snapshots(ledger, directory, waiting, error)
            : !backlog_find_numbered(ledger, kind, directory, courier->quiet[kind], waiting, error))
        return false;
    ledger->counts[kind].waiting = waiting->len - before;
    return true;
}

static bool check(Courier *courier, GError **error)
{
    const Destination *destination = courier->destination;
    courier->is_checked = courier->is_checked || !destination->check ||
                          destination->check(destination->context, error);
    return courier->is_checked;
}

static bool ship_snapshots(Courier *courier, GError **error)
{
    g_autoptr(GArray) waiting = waiting_array_new();
    bool is_well = find(courier, PARCEL_SNAPSHOT, waiting, error) && save(courier, error) &&
                   check(courier, error);
    for (guint next = 0; is_well && next < waiting->len;)
        is_well = ship_next(courier, waiting, &next, error);
    courier->snapshots_sought_ns = monotonic_ns();
    return is_well;
}

/* A round has a fixed list, so no session starves another. Only snapshots jump the queue. */
static bool make_round(Courier *courier, GError **error)
{
    g_autoptr(GArray) waiting = waiting_array_new();
    bool is_well = find(courier, PARCEL_SEGMENT, waiting, error) &&
                   find(courier, PARCEL_DIGEST, waiting, error) && ship_snapshots(courier, error);
    for (guint next = 0; is_well && next < waiting->len;) {
        is_well = ship_next(courier, waiting, &next, error) &&
                  (monotonic_ns() - courier->snapshots_sought_ns < LOOK_INTERVAL_NS ||
                   ship_snapshots(courier, error));
    }
    if (is_well)
        note_success(courier);
    else
        ledger_set_error(courier->ledger, (*error)->message);
    return save(courier, is_well ? error : NULL) && is_well;
}

bool courier_run_once(const Route *route, const ShipSettings *settings, GError **error)
{
    g_auto(Courier) courier = courier_make(route, settings);
    return make_round(&courier, error);
}

/* Half of it is left to chance, so that a fleet does not return to a server all at once. */
static uint64_t next_back_off_ns(Courier *courier)
{
    courier->back_off_ns = CLAMP(2 * courier->back_off_ns, FIRST_BACK_OFF_NS, MAX_BACK_OFF_NS);
    return (uint64_t)((double)courier->back_off_ns * g_random_double_range(0.5, 1));
}

void courier_run_always(const Route *route, const ShipSettings *settings)
{
    g_auto(Courier) courier = courier_make(route, settings);
    for (;;) {
        g_autoptr(GError) error = NULL;
        uint64_t pause_ns = LOOK_INTERVAL_NS;
        if (!make_round(&courier, &error)) {
            pause_ns = next_back_off_ns(&courier);
            output_warning("%s: %s. Trying again in %s", route->destination.name, error->message,
                           duration_text(pause_ns).text);
        }
        g_usleep(pause_ns / NS_PER_US);
    }
}
