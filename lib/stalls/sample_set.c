#include "lib/stalls/sample_set.h"

#include "lib/stalls/user_code.h"

void sample_set_free(SampleSet *set)
{
    for (unsigned i = 0; set && i < set->count; i++)
        trace_unref(set->kept[i]);
    g_free(set);
}

void sample_set_add(SampleSet *set, const TraceStack *stack)
{
    if (set->seen++ % (UINT64_C(1) << set->halvings))
        return;
    if (set->count == KEPT_SAMPLES) {
        for (unsigned i = 0; i < KEPT_SAMPLES / 2; i++) {
            trace_unref(set->kept[2 * i + 1]);
            set->kept[i] = set->kept[2 * i];
        }
        set->count /= 2;
        set->halvings++;
    }
    set->kept[set->count++] = trace_ref(stack);
}

void sample_set_merge(SampleSet *set, const SampleSet *other)
{
    for (uint64_t i = 0; other && i < other->seen; i++)
        sample_set_add(set, other->kept[i >> other->halvings]);
}

static const TraceFrame *frame_from_root(const TraceStack *stack, uint32_t height)
{
    return stack && height < stack->depth ? stack->frames[stack->depth - 1 - height] : NULL;
}

static bool has_frame_at(const TraceStack *stack, uint32_t height, const TraceFrame *frame)
{
    const TraceFrame *own = frame_from_root(stack, height);
    return own && frame && frames_look_alike(own, frame);
}

/* Leaves only the stacks that have the commonest frame at a height, and returns their count. */
static unsigned keep_commonest(const TraceStack **stacks, unsigned count, uint32_t height)
{
    const TraceFrame *commonest = NULL;
    unsigned most = 0, kept = 0;
    for (unsigned i = 0; i + most < count; i++) {
        const TraceFrame *frame = frame_from_root(stacks[i], height);
        unsigned alike = 0;
        for (unsigned j = i; j < count; j++)
            alike += has_frame_at(stacks[j], height, frame);
        commonest = alike > most ? frame : commonest;
        most = MAX(most, alike);
    }
    for (unsigned i = 0; i < count; i++)
        if (has_frame_at(stacks[i], height, commonest))
            stacks[kept++] = stacks[i];
    return kept;
}

/* Cut stacks may have no root in common, and then the largest group stands for all. */
const TraceStack *sample_set_shared_frames(const SampleSet *set, unsigned percent,
                                           uint64_t *sharing)
{
    if (!set)
        return NULL;
    SampleSet left = *set;
    const TraceStack *example = NULL;
    unsigned rooted = 0, shared = 0;
    uint32_t height = 0;
    for (; (left.count = keep_commonest(left.kept, left.count, height)) > rooted * percent / 100;
         height++) {
        rooted = rooted ?: left.count;
        example = left.kept[0];
        shared = left.count;
    }
    if (!example)
        return NULL;
    if (sharing)
        *sharing = set->seen * shared / set->count;
    return trace_stack_intern(&(TraceStack){
        .end = example->end, .depth = height, .frames = example->frames + example->depth - height});
}

/* The program's outermost function in a sample, beyond so many frames from the root. */
static const TraceFrame *callee_beyond(const TraceStack *stack, uint32_t height)
{
    const TraceFrame *frame;
    while ((frame = frame_from_root(stack, height)) && !frame_is_of_program(frame))
        height++;
    return frame;
}

const TraceFrame *sample_set_main_callee(const SampleSet *set, const TraceStack *shared,
                                         unsigned *percent)
{
    const TraceFrame *callees[KEPT_SAMPLES], *commonest = NULL;
    unsigned most = 0;
    for (unsigned i = 0; i < set->count; i++) {
        unsigned alike = 0;
        callees[i] = callee_beyond(set->kept[i], shared->depth);
        for (unsigned j = 0; callees[i] && j <= i; j++)
            alike += callees[j] && frames_look_alike(callees[i], callees[j]);
        commonest = alike > most ? callees[i] : commonest;
        most = MAX(most, alike);
    }
    *percent = most * 100 / MAX(set->count, 1);
    return commonest;
}
