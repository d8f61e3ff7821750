/* Gives stacks their hashes, and collects rows for those that the server may not have. */
#pragma once

#include "lib/events/model.h"

#include <jansson.h>

typedef struct StackRows StackRows;

StackRows *stack_rows_new(void);
void stack_rows_free(StackRows *stacks);

/* `time` is in Unix seconds. A NULL stack has the one frame `stand_in`. */
int64_t stack_rows_refer(StackRows *stacks, const TraceStack *stack, const char *stand_in,
                         int64_t time);

/* The rows collected since the last call. From now on the server is taken to have them. */
json_t *stack_rows_take(StackRows *stacks);

/* For after a failure: takes the server to have none. */
void stack_rows_forget(StackRows *stacks);

/* 63 bits of SHA-256, so that JSON libraries and SQL hold it as it is. */
int64_t fleet_hash(const char *bytes, size_t size);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackRows, stack_rows_free)
