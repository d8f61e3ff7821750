#include "lib/stalls/user_code.h"

#include "cli/analysis/stack_names.h"
#include "lib/events/names_only.h"
#include "lib/stalls/wait_classifier.h"

static const char *const system_modules[] = {
    "libc.so*", "libc-*.so", "libpthread*", "ld-*.so*", "libstdc++*", "libgcc_s*", "[vdso]", NULL,
};

/* Digests keep no modules, so libc's usual entry points are here too. */
static const char system_functions[] =
    "^(?:__|_IO_|pthread_|lll_|futex_|sem_|_?Py|"
    "<?(?:std|core|alloc|tokio|mio|futures\\w*|parking_lot\\w*|lock_api|crossbeam\\w*)::|"
    "<[^:]* as (?:std|core)::|(?:void|bool|int) std::|"
    "WaitEventSetWait|WaitLatch|ProcSleep|LockAcquire|LWLock|PGSemaphore|" /* PostgreSQL's */
    "(?:runtime|syscall|os|sync|bufio)[./]|internal/|"
    "(?:syscall|f?sync|fdatasync|msync|p?(?:read|write)v?(?:64)?|open(?:at)?(?:64)?|close|flock|"
    "fcntl(?:64)?|send(?:to|msg)?|recv(?:from|msg)?|connect|(?:clock_nano|nano|u)?sleep|"
    "epoll_p?wait|p?poll|f(?:write|read|flush)|new_do_write|start_thread|clone3?|_start|take_gil)"
    "(?:@|$))";

static bool fits(const char *const *globs, const char *text)
{
    for (; *globs; globs++) {
        if (g_pattern_match_simple(*globs, text))
            return true;
    }
    return false;
}

bool frame_is_of_system_library(const TraceFrame *frame)
{
    return frame->module && fits(system_modules, module_name(frame->module));
}

static bool is_of_program(const TraceFrame *frame)
{
    static GRegex *system;
    if (!system)
        system = g_regex_new(system_functions, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    return frame->module && frame->function && !frame_is_of_system_library(frame) &&
           !g_regex_match(system, frame->function, 0, NULL);
}

const char *program_function(const TraceStack *stack)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        if (is_of_program(stack->frames[i]))
            return stack->frames[i]->function;
    }
    return NULL;
}

char *async_function(const TraceStack *stack)
{
    const TraceFrame *frame = stack_async_function(stack);
    if (!frame)
        return g_strdup(program_function(stack));
    const char *body = strstr(frame->function, "::{");
    return body ? g_strndup(frame->function, body - frame->function) : g_strdup(frame->function);
}

bool stack_has_function(const TraceStack *stack, const char *const *globs)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        if (stack->frames[i]->function && fits(globs, stack->frames[i]->function))
            return true;
    }
    return false;
}

/* Workers are themselves jobs of the blocking pool, so what counts is that there is no scheduler.
 */
bool is_blocking_job(const TraceStack *stack)
{
    static const char *const jobs[] = {"*tokio::runtime::blocking::*", "*tokio::runtime::task::*",
                                       NULL};
    static const char *const schedulers[] = {"*tokio::*::worker::*", "*tokio::*::current_thread::*",
                                             NULL};
    return stack_has_function(stack, jobs) && stack->end == STACK_WHOLE &&
           !stack_has_function(stack, schedulers);
}

char *pool_name(const TraceThread *thread)
{
    GString *name = g_string_new(NULL);
    for (const char *at = thread_name(thread); *at; at++) {
        if (!g_ascii_isdigit(*at))
            g_string_append_c(name, *at);
        else if (!g_ascii_isdigit(at[1]))
            g_string_append_c(name, '*');
    }
    return g_string_free(name, false);
}
