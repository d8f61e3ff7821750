/* Streams the packets of a Perfetto trace, and interns the stacks that they use. */
#pragma once

#include "cli/export/perfetto.pb-c.h"
#include "lib/events/object_cache.h"

#include <stdio.h>

/* Starts the initialiser of a message. */
#define PERFETTO(message) PROTOBUF_C_MESSAGE_INIT(&perfetto__##message##__descriptor)

typedef struct PerfettoPackets {
    FILE *stream;
    GByteArray *packed;
    uint64_t last_iid;
    /* An object that these caches evict is defined again, under a new iid. */
    ObjectCache stacks;
    ObjectCache frames;
    ObjectCache modules;
} PerfettoPackets;

PerfettoPackets perfetto_packets_make(FILE *stream);
void perfetto_packets_clear(PerfettoPackets *packets);

void perfetto_write(PerfettoPackets *packets, Perfetto__TracePacket packet);
void perfetto_write_at(PerfettoPackets *packets, uint64_t time_ns, Perfetto__TracePacket packet);

/* The stack may be NULL. */
uint64_t perfetto_stack_iid(PerfettoPackets *packets, const TraceStack *stack);
