/* Streams the trace format of the dial9 library for Rust: version 1 of its SPEC.md. */
#pragma once

#include "lib/events/model.h"

#include <stdio.h>

typedef enum Dial9Event {
    DIAL9_CLOCK_SYNC,
    DIAL9_PARK,
    DIAL9_UNPARK,
    DIAL9_POLL_START,
    DIAL9_POLL_END,
    DIAL9_SAMPLE,
    DIAL9_SYMBOL,
    DIAL9_NOTICE,
    DIAL9_WAKE,
    DIAL9_SPAN_ENTER,
    DIAL9_SPAN_EXIT,
    DIAL9_COUNTER,
    DIAL9_ANNOTATION,
    DIAL9_WEIGHTED,
    DIAL9_TURN,
    DIAL9_EVENT_COUNT,
} Dial9Event;

typedef struct Dial9Writer Dial9Writer;

/* A failed write is left in the stream's ferror(). */
Dial9Writer *dial9_writer_new(FILE *stream);
void dial9_writer_free(Dial9Writer *writer);

/* Each adds its argument, which may be NULL, to the file's pool, and returns its id there. */
uint64_t dial9_writer_string(Dial9Writer *writer, const char *bytes);
uint64_t dial9_writer_stack(Dial9Writer *writer, const TraceStack *stack);

/* Takes a value for each field that dial9_writer.c lists. Times may come in any order. */
void dial9_writer_add(Dial9Writer *writer, Dial9Event event, uint64_t time_ns,
                      const uint64_t *values);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dial9Writer, dial9_writer_free)
