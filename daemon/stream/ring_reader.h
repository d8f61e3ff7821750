/* Drains the kernel's rings, mapping reports and loss counters into one stream in time order. */
#pragma once

#include "daemon/kernel/kernel.h"
#include "daemon/stream/counters.h"
#include "daemon/stream/record.h"

typedef struct RingReader RingReader;

/* RECORD_MAPPING. The header's tid is the process. */
typedef struct MappingRecord {
    struct record_header header;
    MappingInfo info;
    Module *module; /* NULL if the process was not known to be a target when this was drained */
    char path[];
} MappingRecord;

/* RECORD_LOSS */
typedef struct LossRecord {
    struct record_header header;
    uint64_t count; /* of events */
    uint64_t end_ns;
} LossRecord;

typedef bool (*IsTarget)(void *context, pid_t pid);

RingReader *ring_reader_new(Kernel *kernel, Modules *modules, IsTarget is_target, void *context,
                            Counters *counters);
void ring_reader_free(RingReader *reader);

/* Lets in a source's kind of record. Any other kind, or a wrong size, is logged and counted. */
void ring_reader_accept(RingReader *reader, enum record_kind kind, const RecordLayout *layout);

/* Starts the kernel's hooks. */
bool ring_reader_attach(RingReader *reader, GError **error);

typedef struct Drained {
    uint64_t horizon_ns;   /* no record up to this time is still to come */
    bool complete;         /* false: there is more, so drain again soon */
    bool has_urgent;       /* it met misses, execs or notices, which should not wait for a tick */
    bool has_own_mappings; /* it met mappings of targets */
    bool has_other_mappings;
    bool has_children;
    bool lost_track; /* births, exits or mappings were lost */
} Drained;

/* Takes in a bounded number of records. */
Drained ring_reader_drain(RingReader *reader);

/* Queues a copy of a record that the daemon has made itself. */
void ring_reader_add(RingReader *reader, const struct record_header *record, size_t size);

/* The earliest record up to the horizon, or NULL. It stays until ring_reader_pop() frees it. */
QueuedRecord *ring_reader_peek(RingReader *reader, uint64_t horizon_ns);
void *ring_reader_contents(const RingReader *reader, QueuedRecord *queued);
void ring_reader_pop(RingReader *reader, QueuedRecord *queued);

/* Whether so much has piled up that nothing may be waited for any longer. */
bool ring_reader_is_full(const RingReader *reader);
