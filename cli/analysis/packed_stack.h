/*
 * Keeps a deep stack as a list of short pieces. The pieces are interned, so stacks that differ in a
 * few frames share the memory of all the others.
 */
#pragma once

#include "lib/events/model.h"

typedef struct PackedStack PackedStack;

PackedStack *packed_stack_new(const TraceStack *stack);
void packed_stack_free(PackedStack *packed);

/* Returns a new reference to the stack that was packed. */
const TraceStack *packed_stack_unpack(const PackedStack *packed);

guint packed_stack_hash(const PackedStack *packed);

/* Either may be NULL. */
bool packed_stack_equal(const PackedStack *a, const PackedStack *b);
