/* Adds up the pieces of a critical path into a bounded number of parts. */
#pragma once

#include "cli/why/chain.h"

typedef struct PartSet PartSet;

PartSet *part_set_new(uint64_t stall_ns);

/*
 * Counts an interval in the part that is like the description, borrowing its objects. `names_only`
 * tells stacks apart. A short interval that fits no part of a full set goes to PART_OTHER; or if it
 * is a followed wait it goes unlisted, and the result is the part above it, which may be NULL.
 */
ChainPart *part_set_add(PartSet *set, const ChainPart *description, const TraceStack *names_only,
                        uint64_t length_ns);

void part_add_share(ChainPart *part, const void *object, uint64_t amount);

/* Orders the parts, gives them to the chain, and frees the set. */
void part_set_finish(PartSet *set, Chain *chain);
