/*
 * Finds, holds and examines targets' files without a word to their filesystems, whose servers may
 * have stopped. A handle is an O_PATH descriptor. Unlike an open file's, its closing sends FUSE no
 * request, which would also hold up each child that inherits it.
 */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <sys/stat.h>

/* The root directory of a thread, or -1. */
int file_handle_find_root(pid_t thread);

/* Neither `..` nor a link leads out of `root`. This one does wait, so it is for other threads. */
int file_handle_find_in_root(int root, const char *path, uint64_t restrictions);

/* The same, in the kernel's cache of names alone. */
int file_handle_find_cached(int root, const char *path);

/* The same, but where the cache cannot tell, it asks the filesystems as file_call_wait() does. */
int file_handle_find(int root, const char *path, dev_t device);

/* What the kernel remembers of the file. */
bool file_handle_stat(int handle, struct stat *status);

/* Closes it on another thread: the last close of a deleted file or a detached mount takes long. */
void file_handle_close(int *handle);

/* A handle, and what its file was like when it was taken. */
typedef struct HeldFile {
    int handle; /* or -1 */
    struct stat status;
} HeldFile;

#define NO_HELD_FILE ((HeldFile){.handle = -1})

/* Whether they show one file with one size and modification time. */
bool file_status_is_same(const struct stat *a, const struct stat *b);

/* False if it is not held. */
bool held_file_has_changed(const HeldFile *file);

#define AUTO_HANDLE __attribute__((cleanup(file_handle_close)))
