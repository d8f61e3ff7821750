/* An even selection of any number of CPU samples, in fixed memory, and what they have in common. */
#pragma once

#include "lib/events/model.h"

#define KEPT_SAMPLES 128

#define MOST_PERCENT 66
#define NEARLY_ALL_PERCENT 90

/* It starts zeroed, and holds references. */
typedef struct SampleSet {
    uint64_t seen;
    unsigned halvings; /* each sample that is kept stands for 2 to this power */
    unsigned count;
    const TraceStack *kept[KEPT_SAMPLES];
} SampleSet;

void sample_set_free(SampleSet *set);
void sample_set_add(SampleSet *set, const TraceStack *stack);
void sample_set_merge(SampleSet *set, const SampleSet *other);

/*
 * The deepest frames that over so many percent of the samples share, as a new reference. The
 * commonest leaf would often be a part of memcpy. NULL if the set is NULL or no sample has a frame.
 * `sharing`, unless it is NULL, gets how many of those seen have these frames.
 */
const TraceStack *sample_set_shared_frames(const SampleSet *set, unsigned percent,
                                           uint64_t *sharing);

/*
 * Where the shared frames end in an interpreter: the program's function that most samples have
 * beyond them, and in `percent` how many do. NULL if there is none.
 */
const TraceFrame *sample_set_main_callee(const SampleSet *set, const TraceStack *shared,
                                         unsigned *percent);
