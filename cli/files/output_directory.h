/*
 * A directory of files named by -o. Like an OutputFile it appears whole or not at all, and under
 * sudo belongs to the user who ran sudo.
 */
#pragma once

#include "lib/base/error.h"

typedef struct OutputDirectory OutputDirectory;

/* How to recognise earlier output. Only that, or an empty directory, may be replaced. */
typedef struct OutputSignature {
    const char *file; /* the name of a file that starts with `text` */
    const char *text;
    const char *other_files; /* a regular expression for their names */
} OutputSignature;

OutputDirectory *output_directory_open(const char *path, const OutputSignature *signature,
                                       GError **error);

/* Holds no file open between calls. After a failure it does nothing, and a commit reports it. */
void output_directory_append(OutputDirectory *directory, const char *name, const GString *bytes);
bool output_directory_has_failed(const OutputDirectory *directory);
bool output_directory_commit(OutputDirectory *directory, GError **error);

/* Discards what has not been committed. */
void output_directory_free(OutputDirectory *directory);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputDirectory, output_directory_free)
