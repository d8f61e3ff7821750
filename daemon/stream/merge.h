/* Merges inputs that are each nearly in time order into one stream that is exactly so. */
#pragma once

#include "bpf/shared.h"

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

/* What the daemon stages besides the kinds of enum record_kind. */
enum {
    RECORD_MAPPING = RECORD_KIND_COUNT,
    RECORD_LOSS,
    RECORD_READING, /* tid: the process */
};

/* Frequent records are held in place. The others are on the heap, behind `large`. */
typedef union Staged {
    struct record_header header;
    struct switch_record switched;
    struct wakeup_record wakeup;
    struct stack_record stack;
    struct call_record call;
    struct weighted_record weighted;
    struct interrupt_record interrupt;
    struct {
        struct record_header header;
        void *record;
        size_t size;
    } large;
    struct {
        struct record_header header;
        uint64_t count;
        uint64_t end_ns;
    } loss;
    struct {
        struct record_header header;
        const struct TraceTopic *topic; /* a reference */
        uint64_t value;
    } reading;
} Staged;

typedef struct Merge Merge;

Merge *merge_new(unsigned input_count);
void merge_free(Merge *merge);

/* Returns room for a record of that time, to be filled in before the next call. */
Staged *merge_add(Merge *merge, unsigned input, uint64_t time_ns);

/* The earliest record, if it is no later than `horizon_ns`. It stays until merge_pop(). */
Staged *merge_peek(Merge *merge, uint64_t horizon_ns);
void merge_pop(Merge *merge);

size_t merge_count(const Merge *merge);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merge, merge_free)
