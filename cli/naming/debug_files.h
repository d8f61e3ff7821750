/*
 * Finds the files of a module's build, in directories and then on debuginfod servers, and asks them
 * for names. Only the build id decides. It warns, once, of each likely file that it cannot use.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/events/model.h"
#include "lib/symbols/code_name.h"

typedef struct DebugFiles DebugFiles;

/* `directories` may be NULL, and is borrowed. Returns NULL if there is nowhere to look. */
DebugFiles *debug_files_new(char **directories);
void debug_files_free(DebugFiles *files);

/* The fullest names that any file has for a frame's address, innermost first, or NULL. */
GArray *debug_files_names(DebugFiles *files, const TraceFrame *frame);
