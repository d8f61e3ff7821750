/* Follows every path from one instruction, and merges what they know wherever they meet. */
#pragma once

#include "lib/arch/x86_64/frame_state.h"

typedef struct PathSearch {
    const Extent *code; /* a path that leaves it ends */
    unsigned steps_left;
    bool passes_calls;
    bool calls_clobber; /* for frame_state_execute() */
    /*
     * Sees the state before each instruction, and again if a later path weakens that state. It
     * returns false to end the path, and may lower `steps_left`.
     */
    bool (*visit)(struct PathSearch *search, const Decoded *decoded, const FrameState *state);
    void *context;
} PathSearch;

/* Returns false if the steps ran out first. */
bool paths_follow(PathSearch *search, uint64_t start);

/* Whether the instruction is a trap or padding, which no correct path runs into. */
bool is_dead_end(const Decoded *decoded);
