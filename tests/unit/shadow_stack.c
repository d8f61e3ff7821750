#include "tests/unit/shadow_stack.h"

#include "lib/base/clock.h"

#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define MAX_INSTRUCTION_BYTES 15
#define MAX_MOVED_BYTES 64
#define FRAMES_IN_AN_EXAMPLE 5

typedef struct Call {
    uint64_t return_address;
    uint64_t slot;
    unsigned skipped; /* samples that lacked it while its return address was off the stack */
} Call;

/* A mapping of the process. One that has held sp is a stack, and has a shadow of its own. */
typedef struct Region {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address minus this is a frame's offset */
    GArray *calls; /* outermost first */
    GArray
        *outermost; /* the offsets of the frames beyond those calls, once a sample has had them */
} Region;

typedef struct Judge {
    Unwinding *unwinding;
    pid_t thread;
    Verdicts *verdicts;
    GArray *regions;
} Judge;

StackCopy registers_of(pid_t thread)
{
    struct user_regs_struct r;
    g_assert_no_errno(ptrace(PTRACE_GETREGS, thread, NULL, &r));
    return (StackCopy){
        .time_ns = monotonic_ns(),
        .registers = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
                      r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
        .in_system_call = (int64_t)r.orig_rax >= 0,
    };
}

static void region_clear(void *data)
{
    Region *region = data;
    g_array_unref(region->calls);
    g_clear_pointer(&region->outermost, g_array_unref);
}

static GArray *read_regions(pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", thread), *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GArray *regions = g_array_new(false, false, sizeof(Region));
    g_array_set_clear_func(regions, region_clear);
    for (char **line = lines; **line; line++) {
        char *rest;
        Region region = {.start = g_ascii_strtoull(*line, &rest, 16),
                         .calls = g_array_new(false, false, sizeof(Call))};
        region.end = g_ascii_strtoull(rest + 1, &rest, 16);
        if (strchr(rest, '/') || strstr(rest, "[vdso]"))
            region.bias = region.start - g_ascii_strtoull(rest + strlen(" rwxp"), NULL, 16);
        g_array_append_val(regions, region);
    }
    return regions;
}

static Region *region_of(const Judge *judge, uint64_t address)
{
    for (guint i = 0; i < judge->regions->len; i++) {
        Region *region = &g_array_index(judge->regions, Region, i);
        if (address < region->end)
            return region;
    }
    g_assert_not_reached();
}

static Call *call_at(const Region *stack, guint index)
{
    return &g_array_index(stack->calls, Call, index);
}

static uint64_t peek(const Judge *judge, uint64_t address)
{
    return ptrace(PTRACE_PEEKDATA, judge->thread, address, NULL);
}

static void note_example(const Judge *judge, char *text, unsigned count)
{
    GHashTable *examples = judge->verdicts->examples;
    if (examples)
        g_hash_table_insert(examples, text, (char *)g_hash_table_lookup(examples, text) + count);
    else
        g_free(text);
}

static void note_return(const Judge *judge, Region *stack, guint index)
{
    unsigned skipped = call_at(stack, index)->skipped;
    judge->verdicts->right -= skipped;
    judge->verdicts->wrong += skipped;
    if (skipped)
        note_example(judge, g_strdup("wrong: a caller was missed, whose address was off the stack"),
                     skipped);
    g_array_set_size(stack->calls, index);
}

/* V8 moves a return address up the stack when it drops arguments. */
static bool find_moved(const Judge *judge, Call *call, uint64_t sp)
{
    for (uint64_t slot = sp + sizeof sp; slot <= sp + MAX_MOVED_BYTES; slot += sizeof sp) {
        if (peek(judge, slot) == call->return_address) {
            call->slot = slot;
            return true;
        }
    }
    return false;
}

static void note_step(const Judge *judge, const StackCopy *before, const StackCopy *now)
{
    uint64_t ip = now->registers[REGISTER_IP], sp = now->registers[REGISTER_SP];
    uint64_t old_ip = before->registers[REGISTER_IP], old_sp = before->registers[REGISTER_SP];
    Region *stack = region_of(judge, sp);
    guint count = stack->calls->len;
    uint64_t top = sp == old_sp - sizeof top ? peek(judge, sp) : ip;
    if (top != ip && top - old_ip - 1 < MAX_INSTRUCTION_BYTES) {
        while (count > 0 && call_at(stack, count - 1)->slot <= sp &&
               !find_moved(judge, call_at(stack, count - 1), sp))
            count--;
        g_array_append_vals(g_array_set_size(stack->calls, count), &(Call){top, sp}, 1);
        return;
    }
    for (guint i = count; i-- > 0;) {
        if (call_at(stack, i)->return_address == ip &&
            (i + 1 == count || call_at(stack, i)->slot < sp) && ip - old_ip > 0 &&
            (sp > old_sp || ip - old_ip > MAX_INSTRUCTION_BYTES)) {
            note_return(judge, stack, i);
            return;
        }
    }
    bool has_left = count ? call_at(stack, 0)->slot < old_sp : true;
    if (has_left && sp > old_sp && peek(judge, old_sp) == ip) {
        g_array_set_size(stack->calls, 0);
        g_clear_pointer(&stack->outermost, g_array_unref);
    }
}

/* Whether `callers` are the innermost of the first `count` calls and the frames beyond, or all. */
static bool fits(const Judge *judge, Region *stack, guint count, const GArray *callers,
                 bool is_whole)
{
    const uint64_t *offsets = (const uint64_t *)callers->data;
    for (guint i = 0; i < MIN(count, callers->len); i++) {
        uint64_t address = call_at(stack, count - 1 - i)->return_address - 1;
        if (offsets[i] != address - region_of(judge, address)->bias)
            return false;
    }
    if (callers->len < count)
        return !is_whole;
    guint beyond = callers->len - count;
    if (!stack->outermost && is_whole)
        stack->outermost = g_array_append_vals(g_array_new(false, false, sizeof *offsets),
                                               offsets + count, beyond);
    if (!stack->outermost)
        return true;
    return (is_whole ? beyond == stack->outermost->len : beyond <= stack->outermost->len) &&
           (!beyond ||
            memcmp(stack->outermost->data, offsets + count, beyond * sizeof *offsets) == 0);
}

/* A cut is explained by the last frame, and a wrong stack mostly by the first. */
static char *describe(bool is_true, const TraceStack *stack)
{
    GString *text = g_string_new(is_true ? "cut" : "wrong");
    uint32_t first = is_true && stack->depth ? stack->depth - 1 : 0;
    for (uint32_t i = first, shown = 0; i < stack->depth && shown < FRAMES_IN_AN_EXAMPLE; i++) {
        const TraceFrame *frame = stack->frames[i];
        g_autofree char *file = g_path_get_basename(frame->module->path);
        if (!frame->inlined)
            g_string_append_printf(text, "%s %.40s(%s+%#" G_GINT64_MODIFIER "x)",
                                   shown++ ? " <" : ":", frame->function ?: "", file,
                                   frame->offset);
    }
    return g_string_free(text, false);
}

/* Returns whether the sample is cut. */
static bool judge_sample(const Judge *judge, const StackCopy *now)
{
    const TraceStack *found = unwinding_run_on(judge->unwinding, judge->thread, *now);
    g_autoptr(GArray) callers = g_array_new(false, false, sizeof(uint64_t));
    for (uint32_t i = 0; i < found->depth; i++)
        if (!found->frames[i]->inlined)
            g_array_append_val(callers, found->frames[i]->offset);
    if (callers->len)
        g_array_remove_index(callers, 0);

    uint64_t sp = now->registers[REGISTER_SP];
    Region *stack = region_of(judge, sp);
    bool is_whole = found->end == STACK_WHOLE;
    guint count = stack->calls->len;
    bool is_true = fits(judge, stack, count, callers, is_whole);
    /* A call whose slot is below sp has been abandoned, as by longjmp(), unless it still returns.
     */
    while (!is_true && count > 0 && call_at(stack, count - 1)->slot < sp) {
        is_true = fits(judge, stack, --count, callers, is_whole);
        call_at(stack, count)->skipped += is_true && is_whole;
    }

    Verdicts *verdicts = judge->verdicts;
    ++*(!is_true ? &verdicts->wrong : is_whole ? &verdicts->right : &verdicts->cut);
    if (!is_true || !is_whole)
        note_example(judge, describe(is_true, found), 1);
    return is_true && !is_whole;
}

/* Returns the signal that the thread has yet to get, if it stopped for one. */
static int wait_for_stop(pid_t thread)
{
    int status;
    g_assert_cmpint(waitpid(thread, &status, __WALL), ==, thread);
    g_assert_true(WIFSTOPPED(status));
    return WSTOPSIG(status) == SIGTRAP || status >> 16 ? 0 : WSTOPSIG(status);
}

bool shadow_stack_judge(Unwinding *unwinding, pid_t thread, Stepping stepping, Verdicts *verdicts)
{
    g_assert_no_errno(ptrace(PTRACE_SEIZE, thread, NULL, PTRACE_O_EXITKILL));
    g_assert_no_errno(ptrace(PTRACE_INTERRUPT, thread, NULL, NULL));
    long pending = wait_for_stop(thread);
    unwinding_read_space(unwinding, thread);
    g_autoptr(GArray) regions = read_regions(thread);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Judge judge = {unwinding, thread, verdicts, regions};

    StackCopy before = registers_of(thread);
    for (unsigned step = 0; !pending && step < stepping.blind_steps + stepping.steps; step++) {
        g_assert_no_errno(ptrace(PTRACE_SINGLESTEP, thread, NULL, NULL));
        pending = wait_for_stop(thread);
        StackCopy now = registers_of(thread);
        note_step(&judge, &before, &now);
        before = now;
        if (step >= stepping.blind_steps && g_rand_int(random) % stepping.stride == 0 &&
            judge_sample(&judge, &now) && stepping.stops_at_cut)
            pending = SIGSTOP;
    }
    g_assert_no_errno(ptrace(PTRACE_DETACH, thread, NULL, pending));
    return pending == SIGSTOP;
}
