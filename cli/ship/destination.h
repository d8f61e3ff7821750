/*
 * Somewhere that `dial9ctl ship` delivers to. Each destination is served by a process of its own,
 * which remembers what has arrived and retries the rest, so these functions may simply block.
 */
#pragma once

#include "cli/ship/ship_file.h"
#include "lib/config/config.h"

typedef struct Destination {
    const char *name; /* one lower-case word */
    char *address;    /* shown, so without secrets. A new address is sent everything anew. */
    bool takes[SHIP_KIND_COUNT];
    unsigned max_batch;
    void *context;

    /*
     * Takes 1 to max_batch ShipFiles: snapshots first, then each session's in order. True means
     * that all have arrived for good. After false, or a kill, they are offered again, perhaps in
     * another batch.
     */
    bool (*deliver)(void *context, const GPtrArray *files, GError **error);

    /* Optional: finds what is wrong even while there is nothing to send. Repeated until true. */
    bool (*check)(void *context, GError **error);
    GDestroyNotify free_context;
} Destination;

/*
 * Each of these fills in a zeroed destination, or leaves it so if the settings do not ask for it.
 * It checks them and sends nothing. The settings outlive it. The table of them is in ship.c.
 */
typedef bool DestinationOpener(Destination *destination, const ShipSettings *settings,
                               GError **error);

DestinationOpener s3_destination_open;
DestinationOpener clickhouse_destination_open;
DestinationOpener program_destination_open;
