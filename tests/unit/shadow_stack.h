/*
 * Judges the unwinder against the calls and returns that a thread is seen to make, one instruction
 * at a time. The frames from before the first step must be the same in every sample.
 */
#pragma once

#include "tests/unit/unwinding.h"

typedef struct Verdicts {
    unsigned right; /* whole, with exactly the callers that were seen */
    unsigned cut;   /* marked so, with true callers as far as it goes */
    unsigned wrong;
    GHashTable *examples; /* if not NULL, it counts the samples that are not right, by a text */
} Verdicts;

typedef struct Stepping {
    unsigned blind_steps; /* first, to learn the callers */
    unsigned steps;
    unsigned stride;   /* one in this many of those is judged */
    bool stops_at_cut; /* and leaves the process stopped there */
} Stepping;

/* Interrupts a running thread, steps it and lets it go on. Returns whether it stopped at a cut. */
bool shadow_stack_judge(Unwinding *unwinding, pid_t thread, Stepping stepping, Verdicts *verdicts);

/* The user registers of a thread in a ptrace stop. */
StackCopy registers_of(pid_t thread);
