/* Collects a replay's long turns and saturated loops, for the viewer and the exports. */
#pragma once

#include "lib/trace/replay.h"

typedef struct LongTurns LongTurns;

/* Of more than `limit`, it keeps those that lost the most time. */
LongTurns *long_turns_new(unsigned limit);
void long_turns_free(LongTurns *turns);

TraceConsumer long_turns_consumer(LongTurns *turns);

/* Call after the replay. Of Stall, by start. One may start before the window. */
const GArray *long_turns_finish(LongTurns *turns);

/* How many found no room. */
uint64_t long_turns_unlisted(const LongTurns *turns);

/* "Long turn" or "Saturated". */
const char *long_turn_title(const Stall *turn);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(LongTurns, long_turns_free)
