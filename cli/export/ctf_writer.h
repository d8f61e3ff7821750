/* Writes a directory in CTF 1.8, with the events and the layout of an LTTng kernel trace. */
#pragma once

#include "lib/base/error.h"
#include "lib/trace/reader.h"

typedef enum CtfEvent {
    CTF_SWITCH,
    CTF_WAKING,
    CTF_PROCESS_STATE,
    CTF_PROCESS_FREE,
    CTF_SAMPLE,
    CTF_NOTICE,
    CTF_ANNOTATION,
    CTF_TURN,
    CTF_EVENT_COUNT,
} CtfEvent;

/* A number or a text, as the field's type in ctf_writer.c says. Text must be printable. */
typedef union CtfValue {
    int64_t number;
    const char *text;
} CtfValue;

/* In place of a CPU's number, selects the stream for events that belong to no CPU. */
#define CTF_NO_CPU (-1)

typedef struct CtfWriter CtfWriter;

CtfWriter *ctf_writer_open(const char *path, GError **error);
void ctf_writer_free(CtfWriter *writer);

/* Times must not decrease within a stream. */
void ctf_writer_add(CtfWriter *writer, int cpu, uint64_t time_ns, CtfEvent event,
                    const CtfValue *values);

/* Counts events that were lost over a stretch of time, in a stream of their own. */
void ctf_writer_add_loss(CtfWriter *writer, uint64_t start_ns, uint64_t end_ns, uint64_t count);

bool ctf_writer_has_failed(const CtfWriter *writer);
bool ctf_writer_commit(CtfWriter *writer, const TraceOrigin *origin, int64_t wall_offset_ns,
                       GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CtfWriter, ctf_writer_free)
