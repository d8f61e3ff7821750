/* An id's low bits are its place in an array, and the rest count that place's uses. */
#include "daemon/stacks/stack_ids.h"

#include "bpf/shared.h"
#include "lib/base/clock.h"

/* A hook that found a node just before it went may report the hit this much later. */
#define GRACE_NS NS_PER_S

typedef struct Place {
    uint32_t id;
    StackIdEntry entry; /* without a stack once it is void */
    uint64_t retired_ns;
} Place;

struct StackIds {
    GArray *places;
    GArray *vacant; /* of ids whose places are free */
    GQueue retired; /* of ids, oldest first */
    uint32_t capacity;
    uint32_t stride; /* a power of two: from an id to the next at its place */
};

StackIds *stack_ids_new(uint32_t capacity)
{
    StackIds *ids = g_new(StackIds, 1);
    *ids = (StackIds){
        .places = g_array_new(false, true, sizeof(Place)),
        .vacant = g_array_new(false, false, sizeof(uint32_t)),
        .capacity = capacity,
        .stride = 1U << g_bit_storage(MAX(capacity, STACK_SHED)),
    };
    return ids;
}

void stack_ids_free(StackIds *ids)
{
    if (!ids)
        return;
    for (guint i = 0; i < ids->places->len; i++)
        stack_ids_void(ids, i);
    g_array_unref(ids->places);
    g_array_unref(ids->vacant);
    g_queue_clear(&ids->retired);
    g_free(ids);
}

uint32_t stack_ids_count(const StackIds *ids)
{
    return ids->places->len - ids->vacant->len;
}

bool stack_ids_are_full(const StackIds *ids)
{
    return stack_ids_count(ids) == ids->capacity;
}

static uint32_t index_of(const StackIds *ids, uint32_t id)
{
    return id & (ids->stride - 1);
}

static Place *place_of(const StackIds *ids, uint32_t id)
{
    return &g_array_index(ids->places, Place, index_of(ids, id));
}

/* Returns the id that the place had last, or its index if it is new. */
static uint32_t take_place(StackIds *ids)
{
    GArray *vacant = ids->vacant;
    if (!vacant->len)
        return g_array_set_size(ids->places, ids->places->len + 1)->len - 1;
    uint32_t id = g_array_index(vacant, uint32_t, vacant->len - 1);
    g_array_set_size(vacant, vacant->len - 1);
    return id;
}

uint32_t stack_ids_add(StackIds *ids, uint64_t space, const TraceStack *stack)
{
    uint32_t id = take_place(ids) + ids->stride;
    if (id >= STACK_TICKET)
        id = index_of(ids, id) + ids->stride;
    *place_of(ids, id) = (Place){id, {.stack = trace_ref(stack), .space = space}};
    return id;
}

StackIdEntry *stack_ids_find(StackIds *ids, uint32_t id)
{
    if (index_of(ids, id) >= ids->places->len)
        return NULL;
    Place *place = place_of(ids, id);
    return place->id == id && place->entry.stack ? &place->entry : NULL;
}

void stack_ids_retire(StackIds *ids, uint32_t id, uint64_t now_ns)
{
    place_of(ids, id)->retired_ns = now_ns;
    g_queue_push_tail(&ids->retired, GUINT_TO_POINTER(id));
}

void stack_ids_void(StackIds *ids, uint32_t id)
{
    StackIdEntry *entry = &place_of(ids, id)->entry;
    trace_unref(entry->stack);
    trace_unref(entry->last_kernel);
    trace_unref(entry->last_whole);
    *entry = (StackIdEntry){0};
}

void stack_ids_void_retired(StackIds *ids, uint64_t space)
{
    for (const GList *link = ids->retired.head; link; link = link->next) {
        uint32_t id = GPOINTER_TO_UINT(link->data);
        if (place_of(ids, id)->entry.space == space)
            stack_ids_void(ids, id);
    }
}

void stack_ids_forget(StackIds *ids, uint64_t reached_ns)
{
    for (uint32_t id; (id = GPOINTER_TO_UINT(g_queue_peek_head(&ids->retired)));) {
        if (place_of(ids, id)->retired_ns + GRACE_NS > reached_ns)
            break;
        g_queue_pop_head(&ids->retired);
        stack_ids_void(ids, id);
        g_array_append_val(ids->vacant, id);
    }
}
