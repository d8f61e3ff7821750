/* Gives a page the chains that `dial9ctl why` prints for the worst stalls. */
#pragma once

#include "cli/analysis/long_turns.h"
#include "cli/selection/selection.h"
#include "cli/viewer/contents.h"

/*
 * Reads the source again. If there are few stalls, the longest idle waits get chains too. It also
 * puts the words for each of the page's long turns.
 */
void chains_put(const Contents *contents, Selection *selection, uint64_t shortest_ns,
                LongTurns *turns);
