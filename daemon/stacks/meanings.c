/* An id's low bits are its place in an array, and the rest count that place's uses. */
#include "daemon/stacks/meanings.h"

#include "bpf/shared.h"
#include "lib/base/clock.h"

/* A hook that found a node just before it went may report the hit this much later. */
#define GRACE_NS NS_PER_S

typedef struct Place {
    uint32_t id;
    Meaning meaning; /* without a stack once it is void */
    uint64_t retired_ns;
} Place;

struct Meanings {
    GArray *places;
    GArray *vacant; /* of ids whose places are free */
    GQueue retired; /* of ids, oldest first */
    uint32_t capacity;
    uint32_t stride; /* a power of two: from an id to the next at its place */
};

Meanings *meanings_new(uint32_t capacity)
{
    Meanings *meanings = g_new(Meanings, 1);
    *meanings = (Meanings){
        .places = g_array_new(false, true, sizeof(Place)),
        .vacant = g_array_new(false, false, sizeof(uint32_t)),
        .capacity = capacity,
        .stride = 1U << g_bit_storage(MAX(capacity, STACK_SHED)),
    };
    return meanings;
}

void meanings_free(Meanings *meanings)
{
    if (!meanings)
        return;
    for (guint i = 0; i < meanings->places->len; i++)
        meanings_void(meanings, i);
    g_array_unref(meanings->places);
    g_array_unref(meanings->vacant);
    g_queue_clear(&meanings->retired);
    g_free(meanings);
}

uint32_t meanings_count(const Meanings *meanings)
{
    return meanings->places->len - meanings->vacant->len;
}

bool meanings_are_full(const Meanings *meanings)
{
    return meanings_count(meanings) == meanings->capacity;
}

static uint32_t index_of(const Meanings *meanings, uint32_t id)
{
    return id & (meanings->stride - 1);
}

static Place *place_of(const Meanings *meanings, uint32_t id)
{
    return &g_array_index(meanings->places, Place, index_of(meanings, id));
}

/* Returns the id that the place had last, or its index if it is new. */
static uint32_t take_place(Meanings *meanings)
{
    GArray *vacant = meanings->vacant;
    if (!vacant->len)
        return g_array_set_size(meanings->places, meanings->places->len + 1)->len - 1;
    uint32_t id = g_array_index(vacant, uint32_t, vacant->len - 1);
    g_array_set_size(vacant, vacant->len - 1);
    return id;
}

uint32_t meanings_add(Meanings *meanings, uint64_t space, const TraceStack *stack)
{
    uint32_t id = take_place(meanings) + meanings->stride;
    if (id >= STACK_TICKET)
        id = index_of(meanings, id) + meanings->stride;
    *place_of(meanings, id) = (Place){id, {.stack = trace_ref(stack), .space = space}};
    return id;
}

Meaning *meanings_find(Meanings *meanings, uint32_t id)
{
    if (index_of(meanings, id) >= meanings->places->len)
        return NULL;
    Place *place = place_of(meanings, id);
    return place->id == id && place->meaning.stack ? &place->meaning : NULL;
}

void meanings_retire(Meanings *meanings, uint32_t id, uint64_t now_ns)
{
    place_of(meanings, id)->retired_ns = now_ns;
    g_queue_push_tail(&meanings->retired, GUINT_TO_POINTER(id));
}

void meanings_void(Meanings *meanings, uint32_t id)
{
    Meaning *meaning = &place_of(meanings, id)->meaning;
    trace_unref(meaning->stack);
    trace_unref(meaning->last_kernel);
    trace_unref(meaning->last_whole);
    *meaning = (Meaning){0};
}

void meanings_void_retired(Meanings *meanings, uint64_t space)
{
    for (const GList *link = meanings->retired.head; link; link = link->next) {
        uint32_t id = GPOINTER_TO_UINT(link->data);
        if (place_of(meanings, id)->meaning.space == space)
            meanings_void(meanings, id);
    }
}

void meanings_forget(Meanings *meanings, uint64_t reached_ns)
{
    for (uint32_t id; (id = GPOINTER_TO_UINT(g_queue_peek_head(&meanings->retired)));) {
        if (place_of(meanings, id)->retired_ns + GRACE_NS > reached_ns)
            break;
        g_queue_pop_head(&meanings->retired);
        meanings_void(meanings, id);
        g_array_append_val(meanings->vacant, id);
    }
}
