/* What `dial9ctl why` found. */
#pragma once

#include "cli/analysis/coverage.h"
#include "cli/why/chain.h"

typedef struct Answer {
    const ReaderClock *clock;
    GPtrArray *chains;
    GPtrArray *notes; /* on what the answer as a whole cannot show */
    bool prints_whole_stacks;
    const Unrecorded *unrecorded; /* of the asked time */
    const Coverage *coverage;
} Answer;

void answer_print(const Answer *answer);
