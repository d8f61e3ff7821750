#include "daemon/stacks/runtimes/tables/functions.h"

#include "daemon/stacks/runtimes/tables/tokio.h"

#include <glib.h>

static const struct {
    const char *name;
    FunctionRole role;
} roles[] = {
    /*
     * Go. A function that moves between a goroutine's stack and its thread's is the outermost on
     * the stack that it moves to. The other stack is elsewhere, and may be in use on another
     * thread.
     */
    {"runtime.goexit", ROLE_ROOT},        {"runtime.mstart", ROLE_ROOT},
    {"runtime.rt0_go", ROLE_ROOT},        {"runtime.mcall", ROLE_ROOT},
    {"runtime.morestack", ROLE_ROOT},     {"runtime.systemstack", ROLE_ROOT},
    {"runtime.asmcgocall", ROLE_ROOT},    {"runtime.cgocallback", ROLE_ROOT},
    {"runtime.gogo", ROLE_ROOT},          {"gogo", ROLE_ROOT},
    {"runtime.sigtramp", ROLE_HANDLER},   {"runtime.asyncPreempt", ROLE_INJECTED},
    {"runtime.sigpanic", ROLE_INJECTED},  {"runtime.clone", ROLE_CLONE},
    {"runtime.nanotime1", ROLE_BORROWER}, {"runtime.walltime1", ROLE_BORROWER},
};

static FunctionRole role_of(const char *symbol)
{
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
        if (g_str_equal(roles[i].name, symbol))
            return roles[i].role;
    return ROLE_ORDINARY;
}

const RuntimeKnowledge runtime_knowledge = {.role_of = role_of, .tasks = &tokio_runtime};
