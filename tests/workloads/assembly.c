/* Spins for good in code that is hard to unwind. Its callers keep frame pointers, as a lure. */
#include "tests/workloads/common/workload.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define FIBER_STACK_BYTES 65536

/* Each takes a count of rounds to spin for. */
typedef void Kernel(long rounds);
Kernel bare_pushes, bare_aligned, bare_subtracts, bare_calls, bare_tail_call, cfa_in_scratch,
    cfa_indexed, cfa_branching, understated, understated_call, Builtins_MovesReturn,
    Builtins_BehindJump;
void call_on_stack(void (*function)(void), char *top);

#define FUNCTION(name, body)                                                                       \
    ".type " #name ", @function\n" #name ": " body "\n.size " #name ", . - " #name "\n"
#define SPIN "1: dec %rdi; jnz 1b;"
/* A true return address, as an earlier call would have left one, goes to the top of the stack. */
#define STALE "lea .Lstale(%rip), %rax; mov %rax, (%rsp); xor %eax, %eax;"
/* No path can be followed through this. */
#define OPAQUE_JUMP "lea 2f(%rip), %r10; jmp *%r10; 2:"

/* clang-format off */
__asm__(".pushsection .text\n"
    FUNCTION(bystander, ".cfi_startproc; call bare_pushes; .Lstale: ret; .cfi_endproc")
    FUNCTION(bare_pushes, "push %rbx; push %r12;" STALE SPIN "add $8, %rsp; pop %rbx; ret")
    FUNCTION(bare_aligned, "mov %rsp, %rax; and $-64, %rsp; sub $64, %rsp; mov %rax, 8(%rsp);"
             STALE SPIN "mov 8(%rsp), %rsp; ret")
    FUNCTION(bare_subtracts, "mov %rsp, %r11; and $31, %r11; add $64, %r11; sub %r11, %rsp;"
             "mov %r11, 8(%rsp);" STALE SPIN "mov 8(%rsp), %r11; add %r11, %rsp; ret")
    FUNCTION(bare_calls, "push %rbp; push %rbx; xor %ebp, %ebp; call bare_pushes; pop %rbx; pop %rbp; ret")
    FUNCTION(bare_tail_call, "sub $24, %rsp;" STALE SPIN
             "add $24, %rsp; inc %rdi; lea bare_pushes(%rip), %rax; jmp *%rax")

    FUNCTION(keeps_scratch, ".cfi_startproc;" SPIN "ret; .cfi_endproc")
    FUNCTION(cfa_in_scratch, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax;"
             "and $-128, %rsp; call keeps_scratch; mov %rax, %rsp; .cfi_def_cfa_register %rsp; ret;"
             ".cfi_endproc")
    /* The CFA is *(rsp + 8 + r9 * 8) + 8. */
    FUNCTION(cfa_indexed, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; mov $3, %r9d;"
             "sub $64, %rsp; and $-32, %rsp; mov %rax, 8(%rsp,%r9,8);"
             ".cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8;"
             SPIN "mov 8(%rsp,%r9,8), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc")
    /* The CFA is rsp + 8, plus 32 unless r9 is 0. The return address is at CFA + ~7. */
    FUNCTION(cfa_branching, ".cfi_startproc; mov $1, %r9d; sub $32, %rsp;"
             ".cfi_escape 0x0f, 13, 0x77, 8, 0x79, 0, 0x30, 0x29, 0x28, 4, 0, 0x08, 32, 0x22, 0x96;"
             ".cfi_escape 0x10, 16, 3, 0x37, 0x20, 0x22;"
             SPIN "lea (%rsp,%r9,8), %rsp; .cfi_def_cfa %rsp, 32; add $24, %rsp;"
             ".cfi_def_cfa %rsp, 8; ret; .cfi_endproc")
    FUNCTION(understated, ".cfi_startproc; sub $8, %rsp;" STALE SPIN "add $8, %rsp; ret; .cfi_endproc")
    FUNCTION(understated_call, ".cfi_startproc; push $0; call keeps_scratch; pop %rax; ret; .cfi_endproc")

    /* Two habits of V8's builtins. */
    FUNCTION(Builtins_MovesReturn, "pop %rcx; push %rax;" STALE SPIN "pop %rax; push %rcx; ret")
    FUNCTION(Builtins_BehindJump, OPAQUE_JUMP "push %rbp; mov %rsp, %rbp; sub $16, %rsp;" STALE SPIN
             "leave; ret")

    FUNCTION(call_on_stack, "mov %rsi, %rsp; push $0; jmp *%rdi")
    ".popsection");
/* clang-format on */

static long rounds;

/* An array of variable length forces a frame pointer on the function. */
#define KEEP_FRAME_POINTER()                                                                       \
    char room[1 + rounds % 2];                                                                     \
    __asm__ volatile("" : : "r"(room) : "memory")

FRAME static void step(Kernel *kernel)
{
    KEEP_FRAME_POINTER();
    kernel(rounds);
}

FRAME static _Noreturn void repeat(Kernel *const *kernels)
{
    KEEP_FRAME_POINTER();
    log_event("spinning", "");
    for (;;)
        for (Kernel *const *kernel = kernels; *kernel; kernel++)
            step(*kernel);
}

static void run_bare(void)
{
    repeat(
        (Kernel *[]){bare_pushes, bare_aligned, bare_subtracts, bare_calls, bare_tail_call, NULL});
}

static void run_stated(void)
{
    repeat((Kernel *[]){cfa_in_scratch, cfa_indexed, cfa_branching, understated, understated_call,
                        NULL});
}

static void run_builtins(void)
{
    repeat((Kernel *[]){Builtins_MovesReturn, Builtins_BehindJump, NULL});
}

FRAME static void spin(long count)
{
    while (count-- > 0)
        __asm__ volatile("");
}

static void (*trampoline)(long count, Kernel *kernel);

FRAME static void through_trampoline(long count)
{
    trampoline(count, spin);
}

/* As CPython's perf trampolines: sub $8,%rsp; call *%rsi; add $8,%rsp; ret */
static void run_generated(void)
{
    static const char code[] = "\x48\x83\xec\x08\xff\xd6\x48\x83\xc4\x08\xc3";
    void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED, "mmap");
    trampoline = memcpy(page, code, sizeof code);
    repeat((Kernel *[]){through_trampoline, NULL});
}

FRAME static void fiber(void)
{
    repeat((Kernel *[]){spin, NULL});
}

static void run_ucontext(void)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(FIBER_STACK_BYTES), .ss_size = FIBER_STACK_BYTES};
    makecontext(&context, fiber, 0);
    setcontext(&context);
}

static void run_coroutine(void)
{
    static _Alignas(16) char stack[FIBER_STACK_BYTES];
    call_on_stack(fiber, stack + sizeof stack);
}

/* The function's offset in the file, which the linker has laid out as it is loaded. */
static void probe_return_of(Kernel *function)
{
    extern const char __executable_start[];
    char type[16] = "";
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    require(file && fgets(type, sizeof type, file) && fclose(file) == 0, "the type of uprobes");
    struct perf_event_attr probe = {
        .size = sizeof probe,
        .type = strtoul(type, NULL, 10),
        .config = 1,
        .uprobe_path = (uintptr_t) "/proc/self/exe",
        .probe_offset = (const char *)function - __executable_start,
    };
    require(syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) >= 0, "perf_event_open");
}

FRAME static void probed(long count)
{
    spin(count);
    sleep_for(1);
}

static void run_return_probe(void)
{
    probe_return_of(probed);
    probe_return_of(spin);
    repeat((Kernel *[]){probed, NULL});
}

int main(int argc, char **argv)
{
    static const Scenario scenarios[] = {
        {"bare", run_bare},
        {"stated", run_stated},
        {"builtins", run_builtins},
        {"generated", run_generated},
        {"ucontext", run_ucontext},
        {"coroutine", run_coroutine},
        {"return-probe", run_return_probe},
    };
    const Scenario *scenario = choose_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
    rounds = strtol(getenv("ROUNDS") ?: "200000", NULL, 10);
    wait_for_go();
    scenario->run();
}
