/* Adds names, inlined frames and lines from debug files to the stacks of a trace. */
#pragma once

#include "cli/command.h"
#include "cli/naming/debug_files.h"
#include "lib/trace/reader.h"

typedef struct Namer {
    char **directories;
    DebugFiles *files;
    GHashTable *replacements; /* for each frame that has been looked up, an array of frames */
} Namer;

/* The namer starts zeroed. Call these two before and after invocation_parse(). */
void namer_add_options(Namer *namer, Invocation *invocation);
bool namer_check(const Namer *namer, GError **error);
void namer_clear(Namer *namer);

/* Has replays of the source go through the namer, if there is anywhere to look for debug files. */
void namer_serve(Namer *namer, TraceReader *reader);
