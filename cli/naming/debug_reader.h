/*
 * Reads debug files in a child process, so that one which crashes or hangs the parser costs only
 * its own names. The child starts at the first question, and again after each such failure.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/symbols/code_name.h"

typedef struct DebugReader DebugReader;

DebugReader *debug_reader_new(void);
void debug_reader_free(DebugReader *reader);

/* Returns the build id in lower-case hex. A file without one is an error. */
char *debug_reader_build_id(DebugReader *reader, const char *path, GError **error);

/* Returns what elf_file_names() gives for the address. */
GArray *debug_reader_names(DebugReader *reader, const char *path, uint64_t address, GError **error);
