/* Finds the segments in a file, also those after a torn or damaged one. */
#pragma once

#include "lib/trace/block_file.h"
#include "lib/trace/reader.h"

/*
 * Appends the file's segments and faults to the source, less the digests of segments that it has
 * too. Fails only if a limit is passed.
 */
bool scan_file(TraceReader *reader, BlockFile *file, const char *path, GError **error);
