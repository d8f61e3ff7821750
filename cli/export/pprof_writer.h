/*
 * Streams a gzipped pprof profile, from stacks of a trace or from mere names. All strings are raw
 * bytes, and are written as printable text. A failed write is left in the stream's ferror().
 */
#pragma once

#include "cli/analysis/profile.h"

#include <stdio.h>

typedef struct PprofWriter PprofWriter;

typedef struct PprofSample {
    const TraceStack *stack;
    const char *const *names;  /* if not NULL, in place of the stack: leaf first, and then NULL */
    uint64_t samples;          /* only for PROFILE_CPU */
    uint64_t amount;           /* nanoseconds, bytes or occurrences */
    const char *const *labels; /* key, value, key, value and so on, and then NULL; or NULL */
} PprofSample;

PprofWriter *pprof_writer_new(FILE *stream, ProfileKind kind);
void pprof_writer_free(PprofWriter *writer);

/* Declares that amounts count this perf event. The writer borrows the name. */
void pprof_writer_count_event(PprofWriter *writer, const char *name);

void pprof_writer_add(PprofWriter *writer, const PprofSample *sample);
void pprof_writer_comment(PprofWriter *writer, const char *format, ...) G_GNUC_PRINTF(2, 3);
void pprof_writer_finish(PprofWriter *writer, int64_t start_wall_ns, uint64_t duration_ns);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PprofWriter, pprof_writer_free)
