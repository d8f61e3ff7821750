/* Syncs what has been written, every few seconds, on a thread that writes need not wait for. */
#pragma once

#include <stdbool.h>

typedef struct Syncer Syncer;

Syncer *syncer_new(void);

/* Blocks until all that was added is synced. */
void syncer_free(Syncer *syncer);

/* Notes a file or directory that has changed. */
void syncer_add(Syncer *syncer, const char *path);

/* Starts a sync if one is due. Call at least once a second. */
void syncer_poll(Syncer *syncer, bool is_urgent);
