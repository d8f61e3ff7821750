/*
 * A directory of small files, NAME.json, that the next daemon needs. Changes are made and synced in
 * the background, and tried again until they succeed. Only a name's latest change waits.
 */
#pragma once

#include "daemon/store/disk_queue.h"

#include <jansson.h>
#include <stdbool.h>

typedef struct StateDir StateDir;

/* The directory is created with its first file. */
StateDir *state_dir_new(const char *directory, const char *thread_name);

/* Blocks while it tries the waiting changes once more. */
void state_dir_free(StateDir *dir);

/* If the file cannot be replaced, the old one stays, unless `old_is_wrong` says it must not. */
void state_dir_put(StateDir *dir, const char *name, const json_t *state, bool old_is_wrong);
void state_dir_remove(StateDir *dir, const char *name);

DiskQueue *state_dir_queue(const StateDir *dir);
char *state_dir_path(const StateDir *dir, const char *name);

/* The names that are on disk. It blocks, so it is for the daemon's start. */
GStrv state_dir_list(const StateDir *dir);
