/* Looks for a mapped file's separate debug file, and opens only one that it is safe to believe. */
#pragma once

#include "daemon/worker/file_handle.h"

typedef struct DebugSearch DebugSearch;

/* What is known of the stripped file. The build id and the link may be empty. */
typedef struct StrippedFile {
    pid_t pid; /* of a process that mapped it, and may be gone */
    const char *path;
    const struct stat *status;
    const char *build_id;
    const char *debug_link;
    bool seeks_shared_file; /* the last two are then those of a file that dwz has split off */
} StrippedFile;

DebugSearch *debug_search_new(const StrippedFile *file);
void debug_search_free(DebugSearch *search);

/*
 * Opens the next candidate for reading, and sets `held` to it; both are the caller's. Returns -1 if
 * there are no more. Only this waits for filesystems.
 */
int debug_search_next(DebugSearch *search, HeldFile *held);

/* Notes why the latest candidate is of no use. */
void debug_search_reject(DebugSearch *search, const char *reason);

/* Which candidate was the first to be refused or rejected, and why; or NULL. */
const char *debug_search_warning(const DebugSearch *search);
