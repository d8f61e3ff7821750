/* A Node.js addon whose work is done in assembly that has no unwind rules and leaves rbp alone. */
#include <sched.h>
#include <stddef.h>

int napi_create_function(void *environment, const char *name, size_t length,
                         void *(*function)(void *, void *), void *data, void **result);
void *napi_register_module_v1(void *environment, void *exports);

void addon_kernel(void);
__asm__(".pushsection .text; .type addon_kernel, @function\n"
        "addon_kernel: push %rbx; mov $1000000, %ebx; 1: dec %ebx; jnz 1b; pop %rbx; ret\n"
        ".size addon_kernel, . - addon_kernel; .popsection");

static __attribute__((noinline)) void addon_step(void)
{
    addon_kernel();
}

static void *addon_work(__attribute__((unused)) void *environment,
                        __attribute__((unused)) void *call)
{
    addon_step();
    sched_getcpu(); /* so that it is linked with libc, as a real one is */
    return NULL;
}

void *napi_register_module_v1(void *environment, void *exports)
{
    napi_create_function(environment, NULL, 0, addon_work, NULL, &exports);
    return exports;
}
