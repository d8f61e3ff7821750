/* Snapshots are remembered one by one, by name, for as long as they exist. */
#include "cli/ship/backlog.h"

#include "lib/protocol.h"

#include <dirent.h>
#include <errno.h>

static void waiting_clear(void *waiting)
{
    g_free(((Waiting *)waiting)->name);
}

GArray *waiting_array_new(void)
{
    GArray *array = g_array_new(false, false, sizeof(Waiting));
    g_array_set_clear_func(array, waiting_clear);
    return array;
}

char **list_data_directory(const char *path, GError **error)
{
    g_autofree struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    if (count < 0 && errno == EACCES)
        fail(error, ERROR_DENIED,
             "cannot read %s: permission denied; run as root or in the daemon's ship-group, and "
             "restart dial9d if that group is new",
             path);
    else if (count < 0 && errno == ENOENT)
        fail(error, ERROR_NOT_FOUND, "there is no %s; start dial9d, or name its --data-dir", path);
    else if (count < 0)
        fail_errno(error, "cannot read %s", path);
    if (count < 0)
        return NULL;

    char **names = g_new0(char *, count + 1), **next = names;
    for (int i = 0; i < count; i++) {
        if (*entries[i]->d_name != '.')
            *next++ = g_strdup(entries[i]->d_name);
        free(entries[i]);
    }
    return names;
}

static json_int_t sequence_of(const json_t *object)
{
    return json_integer_value(json_object_get(object, "sequence"));
}

static bool is_passed(const json_t *entry)
{
    return json_is_true(json_object_get(entry, "passed"));
}

static gint by_number(gconstpointer a, gconstpointer b)
{
    uint64_t first = ((const Waiting *)a)->number, second = ((const Waiting *)b)->number;
    return (first > second) - (first < second);
}

/* A daemon that starts with no snapshots numbers them from 1 again. */
static json_t *new_entry(json_t *place, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(json_t) note = snapshot_note(path);
    if (sequence_of(note) && sequence_of(note) <= sequence_of(place))
        json_object_set_new(place, "sequence", json_integer(sequence_of(note) - 1));
    return json_pack("{s:I}", "sequence", sequence_of(note));
}

/* The daemon numbers snapshots, so a number that is skipped is one that came and went unseen. */
static json_int_t count_unseen(json_t *place, json_t *present)
{
    json_int_t last = sequence_of(place), highest = 0, arrivals = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (present, name, entry) {
        highest = MAX(highest, sequence_of(entry));
        arrivals += sequence_of(entry) > last;
    }
    json_object_set_new(place, "sequence", json_integer(MAX(last, highest)));
    return MAX(highest - last - arrivals, 0);
}

static json_int_t count_vanished(json_t *known, const json_t *present)
{
    json_int_t count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (known, name, entry)
        count += !is_passed(entry) && !json_object_get(present, name);
    return count;
}

bool backlog_find_snapshots(ShipState *state, const char *data_directory, GArray *waiting,
                            GError **error)
{
    g_autofree char *directory = g_build_filename(data_directory, "snapshots", NULL);
    g_auto(GStrv) names = list_data_directory(directory, error);
    if (!names)
        return false;
    json_t *place = state->places[SHIP_SNAPSHOT], *known = json_object_get(place, "files");
    json_t *present = json_object();
    for (char **name = names; *name; name++) {
        if (!g_str_has_suffix(*name, SEGMENT_SUFFIX) || !g_utf8_validate(*name, -1, NULL))
            continue;
        json_t *entry =
            json_incref(json_object_get(known, *name)) ?: new_entry(place, directory, *name);
        json_object_set_new(present, *name, entry);
        if (is_passed(entry))
            continue;
        Waiting snapshot = {SHIP_SNAPSHOT, g_strdup(*name), sequence_of(entry)};
        g_array_append_val(waiting, snapshot);
    }
    g_array_sort(waiting, by_number);
    state->counts[SHIP_SNAPSHOT].missed +=
        count_vanished(known, present) + count_unseen(place, present);
    json_object_set_new(place, "files", present);
    return true;
}

void backlog_pass_snapshot(ShipState *state, const Waiting *snapshot)
{
    json_t *known = json_object_get(state->places[SHIP_SNAPSHOT], "files");
    json_object_set_new(json_object_get(known, snapshot->name), "passed", json_true());
}
