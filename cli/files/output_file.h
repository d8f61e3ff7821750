/*
 * The file named by -o. It appears whole or not at all, and under sudo belongs to the user who ran
 * sudo. A path that exists and is not a regular file (a device, a FIFO, a symbolic link) is written
 * into rather than replaced. "-" is standard output.
 */
#pragma once

#include "lib/base/error.h"

#include <stdio.h>

typedef struct OutputFile OutputFile;

/* Finds out, ahead of long work, whether the path can be written. Changes nothing. */
bool output_file_check(const char *path, GError **error);

OutputFile *output_file_open(const char *path, GError **error);

/* Write to this stream or to its fileno(), not to both. A commit reports the stream's errors. */
FILE *output_file_stream(const OutputFile *file);
bool output_file_commit(OutputFile *file, GError **error);

/* Discards what has not been committed. */
void output_file_free(OutputFile *file);

/* Fails on filesystems that have no owners. The file is still good, so callers carry on. */
bool give_to_sudo_user(int fd);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputFile, output_file_free)
