/* Writes that survive a loss of power. They block, and on failure they leave errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of all that the daemon creates in its data directory, until sharing.h opens it. */
#define STORE_FILE_MODE 0600
#define STORE_DIRECTORY_MODE 0700

/* Writes all of the bytes, without a sync. */
bool write_all_at(int fd, uint64_t offset, const void *bytes, size_t size);

/* Syncs a file's contents, or a directory's entries. */
bool durable_sync(const char *path);

/* Syncs the directory that holds `path`, which makes the name itself last. */
bool durable_sync_parent(const char *path);

/* Creates the directory and its parents, if they are not there. */
bool durable_mkdir(const char *path);

/* Creates or overwrites a file, and syncs its contents. Its name may not last yet. */
bool durable_write(const char *path, const char *text);
