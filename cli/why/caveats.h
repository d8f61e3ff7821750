/* What qualifies an answer of `dial9ctl why`: time that was not recorded, or was stolen. */
#pragma once

#include "cli/analysis/coverage.h"
#include "cli/analysis/steal.h"
#include "cli/selection/selection.h"

typedef struct Caveats {
    ThreadFilter *filter;
    Incidents incidents;
    Coverage coverage;
    Steal steal;
    uint64_t until_ns; /* of the replay */
    bool is_cut_off;   /* a thread was held up or running from the asked time until then */
} Caveats;

/* Reads the asked time, and as much around it as chains_choose() does. */
Caveats caveats_read(Selection *selection, TraceWindow during, uint64_t shortest_ns);
void caveats_clear(Caveats *caveats);

/* Tells of steal time in the asked time, or else around the first Chain that has any. Or NULL. */
char *caveats_steal_sentence(const Caveats *caveats, const GPtrArray *chains,
                             const ReaderClock *clock);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Caveats, caveats_clear)
