#include "daemon/stream/merge.h"

#include <string.h>

#define USUAL_CAPACITY 8192

typedef struct Input {
    QueuedRecord *records;
    size_t head;
    size_t tail;
    size_t capacity;
} Input;

struct Merge {
    size_t count;
    Input *earliest;      /* may be NULL */
    uint64_t earliest_ns; /* no other input has a record before this */
    unsigned input_count;
    Input inputs[];
};

Merge *merge_new(unsigned input_count)
{
    Merge *merge = g_malloc0(sizeof *merge + input_count * sizeof(Input));
    merge->input_count = input_count;
    return merge;
}

void merge_free(Merge *merge)
{
    for (unsigned i = 0; merge && i < merge->input_count; i++)
        g_free(merge->inputs[i].records);
    g_free(merge);
}

/* Drops what has been popped, and shrinks again after a backlog. */
static void make_room(Input *input)
{
    size_t count = input->tail - input->head;
    if (count)
        memmove(input->records, input->records + input->head, count * sizeof(QueuedRecord));
    input->head = 0;
    input->tail = count;
    input->capacity = MAX(USUAL_CAPACITY, count + count / 2);
    input->records = g_renew(QueuedRecord, input->records, input->capacity);
}

QueuedRecord *merge_add(Merge *merge, unsigned input_index, uint64_t time_ns)
{
    Input *input = &merge->inputs[input_index];
    if (input->tail == input->capacity)
        make_room(input);
    QueuedRecord *slot = input->records + input->tail++;
    for (; slot > input->records + input->head && slot[-1].header.time_ns > time_ns; slot--)
        slot[0] = slot[-1];
    merge->count++;
    merge->earliest = NULL;
    return slot;
}

static uint64_t head_ns(const Input *input)
{
    return input->head < input->tail ? input->records[input->head].header.time_ns : UINT64_MAX;
}

static void find_earliest(Merge *merge)
{
    merge->earliest = &merge->inputs[0];
    merge->earliest_ns = UINT64_MAX;
    for (unsigned i = 1; i < merge->input_count; i++) {
        Input *input = &merge->inputs[i], *later = input;
        if (head_ns(input) < head_ns(merge->earliest)) {
            later = merge->earliest;
            merge->earliest = input;
        }
        merge->earliest_ns = MIN(merge->earliest_ns, head_ns(later));
    }
}

QueuedRecord *merge_peek(Merge *merge, uint64_t horizon_ns)
{
    if (!merge->count)
        return NULL;
    if (!merge->earliest || head_ns(merge->earliest) > merge->earliest_ns)
        find_earliest(merge);
    Input *input = merge->earliest;
    return head_ns(input) <= horizon_ns ? &input->records[input->head] : NULL;
}

void merge_pop(Merge *merge)
{
    merge->earliest->head++;
    merge->count--;
}

size_t merge_count(const Merge *merge)
{
    return merge->count;
}
