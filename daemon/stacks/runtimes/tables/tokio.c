#include "daemon/stacks/runtimes/tables/tokio.h"

#include <glib.h>

#define TOKIO_POLL "tokio::runtime::task::raw::poll"
#define TOKIO_WAKE "tokio::runtime::task::waker::wake_by_"

/* The messages of Tokio's panics name this file, so even a stripped program has it. */
#define TOKIO_SOURCE "/src/runtime/task/harness.rs"

static bool is_poll(const char *function)
{
    return g_str_equal(function, TOKIO_POLL) || g_str_has_prefix(function, TOKIO_POLL "::<");
}

static bool is_wake(const char *function)
{
    return g_str_has_prefix(function, TOKIO_WAKE);
}

/* The first type of "...poll<FUTURE, SCHEDULER>", without the wrapping of an async function. */
static char *future_in(const char *function)
{
    const char *start = function ? strchr(function, '<') : NULL, *end = start;
    if (!start)
        return NULL;
    for (int depth = 0; *++end && (depth || *end != ',');)
        depth += (strchr("<([", *end) != NULL) - (strchr(">)]", *end) && end[-1] != '-');
    g_autoptr(GString) future = g_string_new_len(start + 1, end - start - 1);
    const char *wrapper = "core::future::from_generator::GenFuture<";
    if (g_str_has_prefix(future->str, wrapper))
        g_string_erase(g_string_truncate(future, future->len - 1), 0, (gssize)strlen(wrapper));
    g_string_replace(future, "::{async_fn_env#0}", "", 0);
    return g_strdup(future->str);
}

/* Blocking tasks are the worker threads themselves, and jobs that are meant to block. */
static bool is_blocking(const char *future)
{
    return strstr(future, "BlockingTask<");
}

const TaskRuntime tokio_runtime = {
    .subject = "Tokio's polls",
    .symbol_part = "tokio",
    .source_file = TOKIO_SOURCE,
    .is_poll = is_poll,
    .is_wake = is_wake,
    .task_of = future_in,
    .may_block = is_blocking,
};
