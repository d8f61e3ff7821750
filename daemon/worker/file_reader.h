/*
 * Puts one question at a time about a target's file to a worker, and opens the files that the
 * worker asks for: that one, and its debug files. Nothing here waits for a filesystem.
 */
#pragma once

#include "daemon/worker/file_handle.h"
#include "daemon/worker/worker.h"

typedef struct FileReader FileReader;

/* A file that a target has mapped, and how far the worker has got with it. */
typedef struct TargetFile {
    uint64_t id;
    const char *path;
    HeldFile held;
    HeldFile debug_files[DEBUG_FILE_KINDS]; /* those that the worker reads with it */
    bool was_offered;                       /* so the worker may have it mapped */
    bool is_parsed;                         /* clear this to have the worker start afresh */
    bool without_dwarf;
    bool missed_debug_file; /* the search for one has stalled */
    char *warning;          /* why it has fewer names than it might */
} TargetFile;

/* Takes the handle, and borrows the path. */
TargetFile target_file_make(uint64_t id, const char *path, HeldFile held);
void target_file_clear(TargetFile *file);

/* Closes its handles. It can be asked about again once it has a new one. */
void target_file_close(TargetFile *file);

void target_file_set_warning(TargetFile *file, const char *warning);

/* Whether its filesystem has stopped answering, so that a question would be in vain. */
bool target_file_is_stalled(const TargetFile *file);

#define STALLED_FILESYSTEM "its filesystem does not answer"

/* As worker_new(). The callback gets only answers that want no further file. */
FileReader *file_reader_new(WorkerCallback *callback, void *context, GError **error);
void file_reader_free(FileReader *reader);

/* `file` must be held, and last until the callback. `pid` has mapped it, and may be gone. */
void file_reader_ask(FileReader *reader, TargetFile *file, pid_t pid,
                     const WorkerRequest *question);

/* Lets go of the file, in the worker too. False if that is too busy; try again later. */
bool file_reader_release(FileReader *reader, TargetFile *file);

WorkerUsage file_reader_usage(const FileReader *reader);
