/* Unwinds children of this program, stopped by ptrace, with the real worker. */
#include "tests/unit/shadow_stack.h"

#include <execinfo.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define OPAQUE __attribute__((noinline, used))
#define PREVENT_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define MAX_INSTRUCTION_BYTES 15

/* Each calls its argument, or pause(), from code that compilers do not write. */
void call_with_frame_pointer(void (*function)(void));
void call_without_frame_pointer(void (*function)(void));
void pause_at_function_end(void);
void pause_with_link_register(void);
__asm__(".pushsection .text\n"
        ".type call_with_frame_pointer, @function\n"
        "call_with_frame_pointer:\n"
        "  push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret\n"
        ".size call_with_frame_pointer, . - call_with_frame_pointer\n"
        ".type call_without_frame_pointer, @function\n"
        "call_without_frame_pointer:\n"
        "  sub $8, %rsp; call *%rdi; add $8, %rsp; ret\n"
        ".size call_without_frame_pointer, . - call_without_frame_pointer\n"
        ".type pause_at_function_end, @function\n"
        "pause_at_function_end:\n"
        "  .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; mov $34, %eax; syscall\n"
        "  .cfi_endproc\n"
        ".size pause_at_function_end, . - pause_at_function_end\n"
        ".type innocent_neighbour, @function\n"
        "innocent_neighbour:\n"
        "  .cfi_startproc; ud2; .cfi_endproc\n"
        ".size innocent_neighbour, . - innocent_neighbour\n"
        ".type pause_with_link_register, @function\n"
        "pause_with_link_register:\n"
        "  .cfi_startproc; .cfi_return_column 3; pop %rdi; .cfi_def_cfa_offset 0\n"
        "  .cfi_register 3, 5; mov $34, %eax; syscall; jmp *%rdi; .cfi_endproc\n"
        ".size pause_with_link_register, . - pause_with_link_register\n"
        ".popsection");

static OPAQUE void stop_here(void)
{
    raise(SIGSTOP);
    PREVENT_TAIL_CALL();
}

static int wait_for(pid_t thread)
{
    int status;
    g_assert_cmpint(waitpid(thread, &status, __WALL), ==, thread);
    return status;
}

static int resume(pid_t thread, int request, long signal_number)
{
    g_assert_no_errno(ptrace(request, thread, NULL, signal_number));
    return wait_for(thread);
}

/* Returns a child that has run `scenario` up to its first stop. */
static pid_t start_child(Unwinding *unwinding, void (*scenario)(void))
{
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        scenario();
        _exit(0);
    }
    int status = wait_for(child);
    while (WIFSTOPPED(status) && WSTOPSIG(status) == SIGUSR1)
        status = resume(child, PTRACE_CONT, SIGUSR1);
    g_assert_true(WIFSTOPPED(status));
    g_assert_no_errno(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL));
    unwinding_read_space(unwinding, child);
    return child;
}

static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    wait_for(child);
}

static const TraceStack *stack_of(Unwinding *unwinding, pid_t thread)
{
    return unwinding_run_on(unwinding, thread, registers_of(thread));
}

/* `pattern` is a glob for the names, leaf first, each followed by a semicolon. */
static void assert_stack(const TraceStack *stack, TraceStackEnd end, const char *pattern)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (uint32_t i = 0; i < stack->depth; i++)
        g_string_append_printf(names, "%s;", stack->frames[i]->function ?: "?");
    if (stack->end != end || !g_pattern_match_simple(pattern, names->str))
        g_error("%s with end %d is not %s with end %d", names->str, stack->end, pattern, end);
}

static struct {
    int depth;
    void *addresses[64];
} * backtraced;

static OPAQUE void inner_handler(G_GNUC_UNUSED int number)
{
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): the signal comes from raise()
    backtraced->depth = backtrace(backtraced->addresses, G_N_ELEMENTS(backtraced->addresses));
    stop_here();
    PREVENT_TAIL_CALL();
}

static OPAQUE void outer_handler(int number)
{
    signal(number, inner_handler);
    raise(number);
    PREVENT_TAIL_CALL();
}

static OPAQUE void take_nested_signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = SA_NODEFER},
              NULL);
    raise(SIGUSR1);
    PREVENT_TAIL_CALL();
}

UNWINDING_TEST(test_nested_signal_handlers_agree_with_backtrace)
{
    backtraced =
        mmap(NULL, SMALLEST_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = start_child(unwinding, take_nested_signals);
    const TraceStack *stack = trace_ref(stack_of(unwinding, child));
    assert_stack(stack, STACK_WHOLE,
                 "*;raise;stop_here;inner_handler;*;outer_handler;*;take_nested_signals;*;_start;");
    g_assert_true(unwinding->unwound.repeatable);

    /* From the root up to the handler, whose two calls differ. An interrupted ip is exact. */
    for (int i = 1; !g_str_equal(stack->frames[stack->depth - i]->function ?: "", "inner_handler");
         i++) {
        const TraceFrame *frame = stack->frames[stack->depth - i];
        uint64_t address = (uint64_t)backtraced->addresses[backtraced->depth - i];
        g_assert_true(frame == unwinding_frame_at(unwinding, address - 1) ||
                      frame == unwinding_frame_at(unwinding, address));
    }
    trace_unref(stack);
    end_child(child);
    munmap(backtraced, SMALLEST_PAGE_BYTES);
}

/* Alignment with a variable size makes gcc keep the CFA in a register, and then on the stack. */
static OPAQUE void use_realigned_stack(size_t size)
{
    _Alignas(64) char aligned[64];
    char variable[size];
    g_snprintf(variable, size, "%p", (void *)aligned);
}

/* A sanitizer wraps vfork() in code without rules, but not this name for it. */
pid_t __vfork(void) __attribute__((returns_twice));

static OPAQUE void do_many_things(void)
{
    static volatile size_t size = 40;
    char variable[size]; /* so that this frame is found by the frame pointer */
    __asm__ volatile("" : : "r"(variable) : "memory");
    stop_here();
    use_realigned_stack(size);
    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}); /* in the vDSO */
    getpgrp();                                             /* bound on first use, by the PLT */
    if (__vfork() == 0)
        _exit(0);
    stop_here();
    PREVENT_TAIL_CALL();
}

static uint32_t count_calls(const TraceStack *stack)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        count += !stack->frames[i]->inlined;
    return count;
}

/* The truth is a count of the calls and returns that single steps pass through. */
UNWINDING_TEST(test_every_instruction_has_its_whole_stack)
{
    pid_t child = start_child(unwinding, do_many_things);
    while (g_strcmp0(stack_of(unwinding, child)->frames[0]->function, "do_many_things") != 0)
        resume(child, PTRACE_SINGLESTEP, 0);
    uint32_t base_depth = count_calls(unwinding->unwound.stack);

    uint64_t returns[64];
    unsigned calls = 0, steps = 0;
    StackCopy before = registers_of(child);
    for (; WSTOPSIG(resume(child, PTRACE_SINGLESTEP, 0)) != SIGSTOP && steps < 10000; steps++) {
        StackCopy now = registers_of(child);
        uint64_t ip = now.registers[REGISTER_IP], sp = now.registers[REGISTER_SP];
        uint64_t top = ptrace(PTRACE_PEEKDATA, child, sp, NULL);
        if (sp == before.registers[REGISTER_SP] - 8 && top != ip &&
            top - before.registers[REGISTER_IP] <= MAX_INSTRUCTION_BYTES)
            returns[calls++] = top;
        else if (calls > 0 && ip == returns[calls - 1])
            calls--;
        const TraceStack *stack = unwinding_run_on(unwinding, child, now);
        assert_stack(stack, STACK_WHOLE, "*do_many_things;*;_start;");
        g_assert_cmpuint(count_calls(stack), ==, base_depth + calls);
        before = now;
    }
    g_assert_cmpuint(steps, >, 500);
    end_child(child);
}

static void *do_nothing(void *argument)
{
    return argument;
}

static OPAQUE void start_a_thread(void)
{
    pthread_t thread;
    stop_here();
    pthread_create(&thread, NULL, do_nothing, NULL);
    pause();
}

UNWINDING_TEST(test_both_sides_of_clone_are_whole)
{
    pid_t child = start_child(unwinding, start_a_thread);
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);
    g_assert_cmpint(resume(child, PTRACE_CONT, 0) >> 16, ==, PTRACE_EVENT_CLONE);
    unsigned long thread;
    ptrace(PTRACE_GETEVENTMSG, child, NULL, &thread);
    wait_for((pid_t)thread);
    g_assert_cmpuint(stack_of(unwinding, (pid_t)thread)->depth, ==, 1);
    g_assert_false(unwinding->unwound.repeatable);

    for (int step = 0; step < 16; step++) {
        assert_stack(stack_of(unwinding, child), STACK_WHOLE, "*;start_a_thread;*;_start;");
        const TraceStack *stack = stack_of(unwinding, (pid_t)thread);
        g_assert_cmpint(stack->end, ==, STACK_WHOLE);
        g_assert_cmpuint(stack->depth, <=, 2);
        resume(child, PTRACE_SINGLESTEP, 0);
        resume((pid_t)thread, PTRACE_SINGLESTEP, 0);
    }
    kill(child, SIGKILL);
    wait_for((pid_t)thread);
    wait_for(child);
}

static void run_a_program(void)
{
    execl("/bin/true", "true", NULL);
}

UNWINDING_TEST(test_the_dynamic_linkers_entry_is_a_root)
{
    pid_t child = start_child(unwinding, run_a_program);
    for (int step = 0; step < 200; step++) {
        g_assert_cmpint(stack_of(unwinding, child)->end, ==, STACK_WHOLE);
        resume(child, PTRACE_SINGLESTEP, 0);
    }
    g_assert_cmpuint(unwinding->unwound.stack->depth, >, 1);
    end_child(child);
}

static OPAQUE void through_frame_pointer(void)
{
    call_with_frame_pointer(stop_here);
    PREVENT_TAIL_CALL();
}

UNWINDING_TEST(test_a_frame_pointer_bridges_code_without_rules)
{
    pid_t child = start_child(unwinding, through_frame_pointer);
    assert_stack(stack_of(unwinding, child), STACK_WHOLE,
                 "*;stop_here;call_with_frame_pointer;through_frame_pointer;*;_start;");
    end_child(child);
}

static OPAQUE void easily_skipped(void)
{
    call_without_frame_pointer(stop_here);
    PREVENT_TAIL_CALL();
}

static void under_an_ancestors_frame_pointer(void)
{
    call_with_frame_pointer(easily_skipped);
}

UNWINDING_TEST(test_an_ancestors_frame_pointer_is_not_followed)
{
    pid_t child = start_child(unwinding, under_an_ancestors_frame_pointer);
    assert_stack(
        stack_of(unwinding, child), STACK_WHOLE,
        "*;stop_here;call_without_frame_pointer;easily_skipped;call_with_frame_pointer;*;_start;");
    end_child(child);
}

static OPAQUE void pause_for_good(void)
{
    stop_here();
    pause_at_function_end();
    PREVENT_TAIL_CALL();
}

UNWINDING_TEST(test_a_final_system_call_belongs_to_its_function)
{
    pid_t child = start_child(unwinding, pause_for_good);
    while (registers_of(child).registers[REGISTER_IP] != (uint64_t)pause_at_function_end)
        resume(child, PTRACE_SINGLESTEP, 0);
    resume(child, PTRACE_SYSCALL, 0);
    assert_stack(stack_of(unwinding, child), STACK_WHOLE,
                 "pause_at_function_end;pause_for_good;*;_start;");
    end_child(child);
}

static OPAQUE void pause_like_a_risc_leaf(void)
{
    stop_here();
    pause_with_link_register();
    PREVENT_TAIL_CALL();
}

/* The rule's return column is not the ip's, and the return address is in a live register. */
UNWINDING_TEST(test_a_return_address_in_a_register_can_be_recognised)
{
    pid_t child = start_child(unwinding, pause_like_a_risc_leaf);
    while (registers_of(child).registers[REGISTER_IP] != (uint64_t)pause_with_link_register)
        resume(child, PTRACE_SINGLESTEP, 0);
    resume(child, PTRACE_SYSCALL, 0);
    assert_stack(stack_of(unwinding, child), STACK_WHOLE,
                 "pause_with_link_register;pause_like_a_risc_leaf;*;_start;");
    g_assert_true(unwinding->unwound.repeatable);
    g_assert_cmpint(unwinding->unwound.slots[0].offset, ==, SLOT_LIVE_LINK);
    end_child(child);
}

static void add_tests(void)
{
    ADD_UNWINDING_TEST("/live/signals", test_nested_signal_handlers_agree_with_backtrace);
    ADD_UNWINDING_TEST("/live/every-instruction", test_every_instruction_has_its_whole_stack);
    ADD_UNWINDING_TEST("/live/clone", test_both_sides_of_clone_are_whole);
    ADD_UNWINDING_TEST("/live/entry", test_the_dynamic_linkers_entry_is_a_root);
    ADD_UNWINDING_TEST("/live/frame-pointer", test_a_frame_pointer_bridges_code_without_rules);
    ADD_UNWINDING_TEST("/live/no-skipping", test_an_ancestors_frame_pointer_is_not_followed);
    ADD_UNWINDING_TEST("/live/final-call", test_a_final_system_call_belongs_to_its_function);
    ADD_UNWINDING_TEST("/live/link-register",
                       test_a_return_address_in_a_register_can_be_recognised);
}

int main(int argc, char **argv)
{
    return unwinding_main(argc, argv, add_tests);
}
