#include "daemon/worker/file_reader.h"

#include "daemon/base/procfs.h"
#include "daemon/worker/debug_file.h"
#include "daemon/worker/file_call.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <sys/vfs.h>

/* The worker reads through mappings. While it is silent, the filesystems are tried this often. */
#define PROBE_PERIOD_MS 100

/* A worker that a file has taken over could ask for files for ever. */
#define MAX_OFFERS 64

struct FileReader {
    WorkerCallback *callback;
    void *context;
    Worker *worker;

    /* Of the question that is open. */
    TargetFile *file;
    pid_t pid;
    WorkerRequest question;
    unsigned offers;
    DebugSearch *search; /* NULL while a call has it */
    DebugFileKind sought;
    FileCall *call;
    guint probe_timer;
    unsigned probes;
};

/* The data of each call that is made here. */
typedef struct Opening {
    DebugSearch *search;
    HeldFile held;
    int fd;
    int error_number;
} Opening;

/* Files */

TargetFile target_file_make(uint64_t id, const char *path, HeldFile held)
{
    TargetFile file = {.id = id, .path = path, .held = held};
    for (DebugFileKind kind = 0; kind < DEBUG_FILE_KINDS; kind++)
        file.debug_files[kind] = NO_HELD_FILE;
    return file;
}

static void drop_debug_files(TargetFile *file)
{
    for (DebugFileKind kind = 0; kind < DEBUG_FILE_KINDS; kind++)
        file_handle_close(&file->debug_files[kind].handle);
}

void target_file_close(TargetFile *file)
{
    file->is_parsed = false;
    file_handle_close(&file->held.handle);
    drop_debug_files(file);
}

void target_file_clear(TargetFile *file)
{
    target_file_close(file);
    g_clear_pointer(&file->warning, g_free);
}

void target_file_set_warning(TargetFile *file, const char *warning)
{
    g_free(file->warning);
    file->warning = g_strdup(warning);
}

bool target_file_is_stalled(const TargetFile *file)
{
    return file_calls_are_stalled(file->held.status.st_dev);
}

/* The kernel lets a debug file be overwritten while its program runs. */
static bool has_sound_debug_files(const TargetFile *file)
{
    for (DebugFileKind kind = 0; kind < DEBUG_FILE_KINDS; kind++) {
        const HeldFile *debug = &file->debug_files[kind];
        if (held_file_has_changed(debug) ||
            (debug->handle >= 0 && file_calls_are_stalled(debug->status.st_dev)))
            return false;
    }
    return true;
}

/* Calls */

static void opening_free(void *data)
{
    Opening *opening = data;
    debug_search_free(opening->search);
    file_handle_close(&opening->held.handle);
    file_call_close(&opening->fd);
    g_free(opening);
}

static void open_held(void *data)
{
    Opening *opening = data;
    opening->fd = reopen_for_reading(opening->held.handle);
    opening->error_number = errno;
}

static void open_next_candidate(void *data)
{
    Opening *opening = data;
    opening->fd = debug_search_next(opening->search, &opening->held);
}

/* Servers answer statfs from no cache. overlayfs passes only the open on to its lower layers. */
static void probe_held(void *data)
{
    const Opening *opening = data;
    fstatfs(opening->held.handle, &(struct statfs){0});
    G_GNUC_UNUSED AUTO_FD int fd = reopen_for_reading(opening->held.handle);
}

static void start_call(FileReader *reader, uint64_t key, void (*run)(void *), Opening opening,
                       FileCallEnded *ended)
{
    opening.fd = -1;
    FileWork work = {key, run, opening_free, g_memdup2(&opening, sizeof opening)};
    reader->call = file_call_start(&work, ended, reader);
}

static void call_on_held(FileReader *reader, const HeldFile *held, void (*run)(void *),
                         FileCallEnded *ended)
{
    Opening opening = {.held.handle = fcntl(held->handle, F_DUPFD_CLOEXEC, 0)};
    start_call(reader, held->status.st_dev, run, opening, ended);
}

static void stop_calls(FileReader *reader)
{
    g_clear_pointer(&reader->call, file_call_abandon);
    g_clear_handle_id(&reader->probe_timer, g_source_remove);
}

/* The conversation */

static void start_afresh(FileReader *reader);

static void conclude(FileReader *reader, const WorkerAnswer *answer, const char *failure)
{
    g_clear_pointer(&reader->search, debug_search_free);
    reader->file = NULL;
    reader->callback(reader->context, answer, failure);
}

static gboolean on_silence(void *data);

static void on_probed(void *context, void *opening)
{
    FileReader *reader = context;
    reader->call = NULL;
    if (opening) {
        reader->probe_timer = g_timeout_add(PROBE_PERIOD_MS, on_silence, reader);
        return;
    }
    worker_give_up(reader->worker);
    if (target_file_is_stalled(reader->file))
        conclude(reader, NULL, STALLED_FILESYSTEM);
    else
        start_afresh(reader);
}

/* Tries the file and its debug files in turn. */
static gboolean on_silence(void *data)
{
    FileReader *reader = data;
    reader->probe_timer = 0;
    const HeldFile *held = NULL;
    while (!held || held->handle < 0) {
        unsigned turn = reader->probes++ % (DEBUG_FILE_KINDS + 1);
        held = turn ? &reader->file->debug_files[turn - 1] : &reader->file->held;
    }
    call_on_held(reader, held, probe_held, on_probed);
    return G_SOURCE_REMOVE;
}

static void send_question(FileReader *reader, FileOffer offer, int fd)
{
    reader->question.offer = offer;
    reader->question.without_dwarf = reader->file->without_dwarf;
    reader->probe_timer = g_timeout_add(PROBE_PERIOD_MS, on_silence, reader);
    worker_describe(reader->worker, &reader->question, fd);
}

static void on_opened(void *context, void *data)
{
    FileReader *reader = context;
    const Opening *opening = data;
    reader->call = NULL;
    if (!opening) {
        conclude(reader, NULL, STALLED_FILESYSTEM);
    } else if (opening->fd < 0) {
        g_autofree char *failure =
            g_strconcat("cannot open the file: ", g_strerror(opening->error_number), NULL);
        conclude(reader, NULL, failure);
    } else {
        reader->file->is_parsed = reader->file->was_offered = true;
        send_question(reader, OFFER_FILE, opening->fd);
    }
}

static void start_afresh(FileReader *reader)
{
    g_clear_pointer(&reader->search, debug_search_free);
    drop_debug_files(reader->file);
    if (!reader->file->without_dwarf)
        target_file_set_warning(reader->file, NULL);
    call_on_held(reader, &reader->file->held, open_held, on_opened);
}

static void miss_debug_file(FileReader *reader)
{
    g_clear_pointer(&reader->search, debug_search_free);
    reader->file->missed_debug_file = true;
    target_file_set_warning(reader->file,
                            "a filesystem that may hold its debug file does not answer");
    send_question(reader, OFFER_NO_MORE, -1);
}

static void on_searched(void *context, void *data)
{
    FileReader *reader = context;
    Opening *opening = data;
    reader->call = NULL;
    if (!opening || (opening->fd >= 0 && file_calls_are_stalled(opening->held.status.st_dev))) {
        miss_debug_file(reader);
    } else if (opening->fd < 0) {
        target_file_set_warning(reader->file, debug_search_warning(opening->search));
        send_question(reader, OFFER_NO_MORE, -1);
    } else {
        reader->search = g_steal_pointer(&opening->search);
        reader->file->debug_files[reader->sought] = opening->held;
        opening->held = NO_HELD_FILE;
        send_question(reader, OFFER_CANDIDATE, opening->fd);
    }
}

static void seek_debug_file(FileReader *reader, const WorkerAnswer *answer)
{
    TargetFile *file = reader->file;
    DebugFileKind kind = answer->wants - WANTS_DEBUG_FILE;
    file_handle_close(&file->debug_files[kind].handle);
    if (reader->search && kind == reader->sought) {
        debug_search_reject(reader->search, answer->problem);
    } else {
        DebugSearch *search = debug_search_new(
            &(StrippedFile){reader->pid, file->path, &file->held.status, answer->build_id,
                            answer->debug_link, kind == DEBUG_FILE_SHARED});
        debug_search_free(reader->search);
        reader->search = search;
        reader->sought = kind;
    }
    uint64_t key = LOOKUP_KEY(file->held.status.st_dev);
    if (file_calls_are_stalled(key))
        miss_debug_file(reader);
    else
        start_call(reader, key, open_next_candidate,
                   (Opening){g_steal_pointer(&reader->search), NO_HELD_FILE}, on_searched);
}

/* DWARF is the largest and most intricate part of a file, and the one that can be done without. */
static void recover(FileReader *reader, const char *failure)
{
    TargetFile *file = reader->file;
    file->is_parsed = false;
    if (file->without_dwarf || held_file_has_changed(&file->held)) {
        conclude(reader, NULL, failure);
        return;
    }
    file->without_dwarf = true;
    g_autofree char *warning = g_strconcat("its debug information is left out: ", failure, NULL);
    target_file_set_warning(file, warning);
    start_afresh(reader);
}

static void on_answer(void *context, const WorkerAnswer *answer, const char *failure)
{
    FileReader *reader = context;
    stop_calls(reader);
    if (!answer)
        recover(reader, failure);
    else if (answer->wants == WANTS_NOTHING)
        conclude(reader, answer, NULL);
    else if (++reader->offers > MAX_OFFERS)
        recover(reader, "the worker kept asking for files");
    else if (answer->wants == WANTS_FILE)
        start_afresh(reader);
    else
        seek_debug_file(reader, answer);
}

void file_reader_ask(FileReader *reader, TargetFile *file, pid_t pid, const WorkerRequest *question)
{
    reader->file = file;
    reader->pid = pid;
    reader->question = *question;
    reader->question.file_id = file->id;
    reader->offers = reader->probes = 0;
    if (file->is_parsed && has_sound_debug_files(file))
        send_question(reader, OFFER_NOTHING, -1);
    else
        start_afresh(reader);
}

bool file_reader_release(FileReader *reader, TargetFile *file)
{
    if (file->was_offered && !worker_forget(reader->worker, file->id))
        return false;
    file->was_offered = false;
    target_file_close(file);
    return true;
}

FileReader *file_reader_new(WorkerCallback *callback, void *context, GError **error)
{
    g_autofree FileReader *reader = g_new(FileReader, 1);
    *reader = (FileReader){.callback = callback, .context = context};
    reader->worker = worker_new(on_answer, reader, error);
    return reader->worker ? g_steal_pointer(&reader) : NULL;
}

void file_reader_free(FileReader *reader)
{
    if (!reader)
        return;
    stop_calls(reader);
    debug_search_free(reader->search);
    worker_free(reader->worker);
    g_free(reader);
}

WorkerUsage file_reader_usage(const FileReader *reader)
{
    return worker_usage(reader->worker);
}
