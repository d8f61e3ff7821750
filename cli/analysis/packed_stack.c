#include "cli/analysis/packed_stack.h"

#define PIECE_FRAMES 48

struct PackedStack {
    uint32_t hash;
    uint32_t count;
    const TraceStack *pieces[]; /* leaf first; each has the whole stack's `end` */
};

/* Pieces are measured from the root, so that stacks of different depths share their callers. */
PackedStack *packed_stack_new(const TraceStack *stack)
{
    uint32_t count = stack->depth / PIECE_FRAMES + 1;
    PackedStack *packed = g_malloc(sizeof(PackedStack) + count * sizeof(void *));
    packed->hash = stack->object.hash;
    packed->count = count;
    TraceStack piece = {
        .end = stack->end, .depth = stack->depth % PIECE_FRAMES, .frames = stack->frames};
    for (uint32_t i = 0; i < count; i++) {
        packed->pieces[i] = trace_stack_intern(&piece);
        piece.frames += piece.depth;
        piece.depth = PIECE_FRAMES;
    }
    return packed;
}

void packed_stack_free(PackedStack *packed)
{
    for (uint32_t i = 0; packed && i < packed->count; i++)
        trace_unref(packed->pieces[i]);
    g_free(packed);
}

const TraceStack *packed_stack_unpack(const PackedStack *packed)
{
    const TraceFrame *frames[TRACE_MAX_DEPTH];
    TraceStack stack = {.end = packed->pieces[0]->end, .frames = frames};
    for (uint32_t i = 0; i < packed->count; i++) {
        for (uint32_t j = 0; j < packed->pieces[i]->depth; j++)
            frames[stack.depth++] = packed->pieces[i]->frames[j];
    }
    return trace_stack_intern(&stack);
}

guint packed_stack_hash(const PackedStack *packed)
{
    return packed->hash;
}

bool packed_stack_equal(const PackedStack *a, const PackedStack *b)
{
    if (!a || !b)
        return a == b;
    return a->count == b->count && memcmp(a->pieces, b->pieces, a->count * sizeof(void *)) == 0;
}
