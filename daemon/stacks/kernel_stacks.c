#include "daemon/stacks/kernel_stacks.h"

#include "lib/base/clock.h"

#define NAME_CACHE_BITS 12
#define CANDIDATE_CACHE_BITS 8

/* Modules and BPF programs come and go, so their names are asked for again after this long. */
#define NAME_LIFETIME_NS NS_PER_S

/* Extra copies of a stack's return addresses become slots once they were there this many times. */
#define SIGHTINGS_OF_SURPLUS 6

typedef struct Name {
    uint64_t address;
    uint64_t expires_ns;
    const TraceFrame *frame;
} Name;

/* The words that have held one of a stack's return addresses each time that it was seen. */
typedef struct Candidates {
    uint64_t stack_hash;
    unsigned unchanged;
    size_t count;
    uint16_t words[2 * KERNEL_MAX_FRAMES];
} Candidates;

struct KernelStacks {
    KernelNamer namer;
    void *context;
    Name names[1 << NAME_CACHE_BITS];
    Candidates candidates[1 << CANDIDATE_CACHE_BITS];
};

KernelStacks *kernel_stacks_new(KernelNamer namer, void *context)
{
    KernelStacks *stacks = g_new0(KernelStacks, 1);
    stacks->namer = namer;
    stacks->context = context;
    return stacks;
}

void kernel_stacks_free(KernelStacks *stacks)
{
    for (size_t i = 0; stacks && i < G_N_ELEMENTS(stacks->names); i++)
        trace_unref(stacks->names[i].frame);
    g_free(stacks);
}

static uint64_t mix(uint64_t value)
{
    return (value ^ value >> 29) * 0x9e3779b97f4a7c15U;
}

static bool is_built_in(const char *symbol)
{
    return !strchr(symbol, '[') && !g_str_has_prefix(symbol, "bpf_prog_") &&
           !strstr(symbol, "trampoline");
}

/* Returns a new reference. */
static const TraceFrame *frame_at(KernelStacks *stacks, uint64_t address, uint64_t now_ns)
{
    Name *name = &stacks->names[mix(address) >> (64 - NAME_CACHE_BITS)];
    if (!name->frame || name->address != address || name->expires_ns < now_ns) {
        /* "name.isra.0 [module]" becomes "name". A bare address must not reach a trace. */
        const char *symbol = stacks->namer(stacks->context, address);
        bool is_named = *symbol && !g_str_has_prefix(symbol, "0x");
        g_autofree char *function =
            is_named ? g_strndup(symbol, strcspn(symbol, ". ")) : g_strdup("[unknown]");
        const TraceFrame *frame = trace_frame_intern(&(TraceFrame){.function = function});
        trace_unref(name->frame);
        bool lasts = is_named && is_built_in(symbol);
        *name = (Name){address, lasts ? UINT64_MAX : now_ns + NAME_LIFETIME_NS, frame};
    }
    return trace_ref(name->frame);
}

static bool is_one_of(const TraceFrame *frame, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(frame->function, *prefixes))
            return true;
    return false;
}

/* The frames that lead from a tracepoint to the program, which are none of the thread's doing. */
static size_t count_tracing_frames(const TraceFrame *const *frames, size_t count)
{
    static const char *const tracing[] = {"bpf_prog_",    "bpf_trace_run", "__bpf_trace_",
                                          "__traceiter_", "[unknown]",     NULL};
    size_t skipped = 0;
    while (skipped < count && is_one_of(frames[skipped], tracing))
        skipped++;
    return skipped;
}

/*
 * A packet for this host goes on the CPU's backlog, and the softirq that empties that runs as soon
 * as the sender enables softirqs again, within its own call.
 */
bool frames_deliver_own_packet(const TraceFrame *const *frames, size_t count)
{
    static const char *const backlog[] = {"process_backlog", NULL};
    static const char *const between[] = {
        "__napi_poll", "net_rx_action",        "handle_softirqs", "__do_softirq",
        "do_softirq",  "__local_bh_enable_ip", "napi_poll",       NULL};
    static const char *const sending[] = {"__dev_queue_xmit", "ip_finish_output2",
                                          "ip6_finish_output2", NULL};
    size_t i = 0;
    while (i < count && !is_one_of(frames[i], backlog))
        i++;
    for (i++; i < count && is_one_of(frames[i], between);)
        i++;
    return i < count && is_one_of(frames[i], sending);
}

/* Beyond an interrupt's entry lie the frames of whatever task it happened to interrupt. */
static size_t count_interrupt_frames(const TraceFrame *const *frames, size_t count)
{
    static const char *const entries[] = {KERNEL_INTERRUPT_ENTRIES, "__do_softirq",
                                          "handle_softirqs", NULL};
    for (size_t i = 0; i < count; i++)
        if (is_one_of(frames[i], entries))
            return i + 1;
    return count;
}

static bool same_code_address(uint64_t a, uint64_t b)
{
    return ((a ^ b) & CODE_ADDRESS_MASK) == 0;
}

static bool is_among(uint64_t word, const __u64 *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (same_code_address(addresses[i], word))
            return true;
    return false;
}

/*
 * The kernel's walk gives return addresses but not their places, and stale copies of them litter
 * the stack. The true places are the same each time, so keep the words that hold one every time.
 */
static Candidates *narrow(KernelStacks *stacks, const struct kernel_copy *copy,
                          const __u64 *addresses, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < copy->frame_count; i++)
        hash = mix(hash + copy->words[i]);
    Candidates *candidates = &stacks->candidates[hash >> (64 - CANDIDATE_CACHE_BITS)];
    const __u64 *words = copy->words + copy->frame_count;
    size_t word_count = copy->byte_count / 8, kept = 0;

    if (candidates->stack_hash != hash) {
        *candidates = (Candidates){.stack_hash = hash};
        for (size_t i = 0; i < word_count && kept < G_N_ELEMENTS(candidates->words); i++)
            if (is_among(words[i], addresses, count))
                candidates->words[kept++] = i;
    } else {
        for (size_t i = 0; i < candidates->count; i++) {
            size_t word = candidates->words[i];
            if (word < word_count && is_among(words[word], addresses, count))
                candidates->words[kept++] = word;
        }
        candidates->unchanged = kept == candidates->count ? candidates->unchanged + 1 : 0;
    }
    candidates->count = kept;
    return candidates;
}

static void find_slots(KernelStacks *stacks, const struct kernel_copy *copy, const __u64 *addresses,
                       size_t count, Unwound *unwound)
{
    Candidates *candidates = narrow(stacks, copy, addresses, count);
    const __u64 *words = copy->words + copy->frame_count;
    size_t found = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        size_t word = candidates->words[i];
        unwound->slots[i] =
            (StackSlot){.offset = (int32_t)word * 8, .value = words[word] & CODE_ADDRESS_MASK};
        found += found < count && same_code_address(words[word], addresses[found]);
    }
    unwound->slot_count = candidates->count;
    /* The function graph tracer, for one, keeps return addresses elsewhere than on the stack. */
    if (found < count || candidates->count == G_N_ELEMENTS(candidates->words))
        candidates->stack_hash = 0;
    else
        unwound->repeatable =
            candidates->count == count || candidates->unchanged >= SIGHTINGS_OF_SURPLUS;
}

void kernel_stacks_unwind(KernelStacks *stacks, const struct kernel_copy *copy, Unwound *unwound)
{
    enum stack_reason reason = copy->header.detail;
    const TraceFrame *frames[KERNEL_MAX_FRAMES];
    size_t count = copy->frame_count;
    for (size_t i = 0; i < count; i++) {
        bool is_return_address = i > 0 || reason != REASON_SAMPLE;
        frames[i] = frame_at(stacks, copy->words[i] - is_return_address, copy->header.time_ns);
    }

    size_t first = reason == REASON_SAMPLE ? 0 : count_tracing_frames(frames, count);
    size_t depth = count - first;
    if (reason == REASON_INTERRUPT && !frames_deliver_own_packet(frames + first, depth))
        depth = count_interrupt_frames(frames + first, depth);
    unwound->stack = trace_stack_intern(&(TraceStack){
        .frames = frames + first,
        .depth = depth,
        .end = first + depth == KERNEL_MAX_FRAMES ? STACK_CUT_DEPTH : STACK_WHOLE,
    });

    /* Stack offset randomisation moves the system call entry's slot. Its callee implies it. */
    bool is_system_call =
        depth >= 2 && g_str_equal(frames[count - 2]->function, KERNEL_SYSTEM_CALL_FUNCTION);
    unwound->repeatable = false;
    unwound->slot_count = 0;
    if (copy->byte_count && depth)
        find_slots(stacks, copy, copy->words + first, depth - is_system_call, unwound);
    /* A fault or interrupt can nest in other kernel code, so check the distance to the top too. */
    if (!is_system_call)
        unwound->slots[unwound->slot_count++] =
            (StackSlot){SLOT_LIVE_FRAME_POINTER, .relative = true, .value = copy->byte_count};
    for (size_t i = 0; i < count; i++)
        trace_unref(frames[i]);
}
