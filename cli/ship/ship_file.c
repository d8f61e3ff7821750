#include "cli/ship/ship_file.h"

#include "cli/ship/key.h"
#include "lib/trace/digest_events.h"
#include "lib/trace/replay.h"

#include <inttypes.h>

char *numbered_path(const char *session_directory, uint64_t number, const char *suffix)
{
    return g_strdup_printf("%s/%010" PRIu64 "%s", session_directory, number, suffix);
}

json_t *snapshot_note(const char *path)
{
    g_autofree char *note_path = g_strconcat(path, ".json", NULL);
    return json_load_file(note_path, 0, NULL);
}

void ship_file_free(ShipFile *file)
{
    if (!file)
        return;
    g_free(file->path);
    g_free(file->session);
    g_free(file->host);
    g_free(file->boot_id);
    g_free(file->service);
    g_free(file->key);
    digest_free(file->digest);
    wait_classifier_free(file->classifier);
    json_decref(file->note);
    g_free(file);
}

static ShipFile *file_new(ShipFileKind kind, const char *path, const TraceReader *reader,
                          const char *host)
{
    const TraceOrigin *origin = &trace_reader_segment(reader, 0)->origin;
    ShipFile *file = g_new(ShipFile, 1);
    *file = (ShipFile){
        .kind = kind,
        .path = g_strdup(path),
        .session = g_strdup(origin->session),
        .host = g_strdup(host ?: origin->host),
        .boot_id = g_strdup(origin->boot_id),
        .start_ns = reader->start_ns,
        .end_ns = reader->end_ns,
        .wall_offset_ns = reader_clock_span(&reader->clock, reader->end_ns)->wall_offset_ns,
    };
    return file;
}

static void set_key(ShipFile *file, const char *name)
{
    int64_t wall_ns = (int64_t)(file->start_ns + file->wall_offset_ns);
    file->key = trace_key(&(KeyParts){wall_ns, file->service, file->host, file->boot_id, name});
}

static void replay_all(TraceReader *reader, const TraceConsumer *consumer)
{
    trace_replay(reader, (TraceWindow){reader->start_ns, reader->end_ns}, consumer);
}

/* The replay frees the digest that it lends, so an empty digest is swapped in for it. */
static void take_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *lent)
{
    Digest **taken = context;
    digest_free(*taken);
    *taken = digest_new(0);
    Digest empty = **taken;
    **taken = *lent;
    *lent = empty;
}

/* A process without labels is ignored: it was gone before its cgroup could be read. */
static char *shared_service(const Digest *digest, const char *session)
{
    g_autofree char *shared = NULL;
    for (guint i = 0; i < digest->threads->len; i++) {
        const TraceProcess *process = ((DigestThread *)digest->threads->pdata[i])->thread->process;
        if (!process->labels)
            continue;
        g_autofree char *service = process_service(process, session);
        if (shared && !g_str_equal(shared, service))
            return g_strdup(session);
        if (!shared)
            shared = g_steal_pointer(&service);
    }
    return g_strdup(shared ?: session);
}

/* A segment is named after what its digest says, so that both get the very same key. */
ShipFile *ship_file_read_numbered(ShipFileKind kind, const char *session_directory, uint64_t number,
                                  const char *host, GError **error)
{
    g_autofree char *segment_path = numbered_path(session_directory, number, SEGMENT_SUFFIX);
    g_autofree char *digest_path = numbered_path(session_directory, number, DIGEST_SUFFIX);
    g_autoptr(GError) cause = NULL;
    g_autoptr(TraceReader) reader = trace_reader_open(digest_path, &cause);
    if (g_error_matches(cause, DIAL9_ERROR, ERROR_DENIED) ||
        g_error_matches(cause, DIAL9_ERROR, ERROR_FAILED)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    Digest *digest = NULL;
    if (reader)
        replay_all(reader, &(TraceConsumer){&digest, .digest = take_digest});
    if (!digest) {
        trace_reader_free(reader);
        if (!(reader = trace_reader_open(segment_path, error)))
            return NULL;
        digest = trace_digest_events(reader);
    }

    const char *path = kind == SHIP_SEGMENT ? segment_path : reader->name;
    ShipFile *file = file_new(kind, path, reader, host);
    file->number = number;
    file->digest = digest;
    file->classifier = g_steal_pointer(&reader->classifier);
    file->service = shared_service(digest, file->session);
    g_autofree char *name = g_strdup_printf("%s-%" PRIu64 SEGMENT_SUFFIX, file->session, number);
    set_key(file, name);
    return file;
}

typedef struct Search {
    uint32_t pid;
    const TraceProcess *found;
} Search;

/* The process's last description counts, since a process is labelled only a moment after it starts.
 */
static void search_interval(void *context, const Interval *interval)
{
    Search *search = context;
    const TraceProcess *process = interval->thread->process;
    if (process->pid != search->pid || process == search->found)
        return;
    trace_unref(search->found);
    search->found = trace_ref(process);
}

ShipFile *ship_file_read_snapshot(const char *path, const char *host, GError **error)
{
    g_autoptr(TraceReader) reader = trace_reader_open(path, error);
    if (!reader)
        return NULL;
    ShipFile *file = file_new(SHIP_SNAPSHOT, path, reader, host);
    file->note = snapshot_note(path);
    Search search = {(uint32_t)json_integer_value(json_object_get(file->note, "pid"))};
    replay_all(reader, &(TraceConsumer){&search, .interval = search_interval});
    file->service = process_service(search.found, file->session);
    trace_unref(search.found);
    set_key(file, strrchr(path, '/') + 1);
    return file;
}
