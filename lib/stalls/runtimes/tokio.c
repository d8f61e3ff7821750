/* Tokio. */
#include "lib/stalls/runtimes/table.h"

/* A task's poll is called through a pointer, so even with LTO one of these has a frame. */
#define TASK_POLL "*tokio::*::Harness*::poll tokio::runtime::task::raw::poll*"

static const FrameRule rules[] = {
    {WAIT_IN_ASYNC_TASK, IN_USER, "*tokio::*::Context*::run_task*"},
    {WAIT_IN_ASYNC_TASK, IN_USER, TASK_POLL, "*tokio::*::current_thread::*"},
    {WAIT_IN_ASYNC_TASK, IN_USER, TASK_POLL, "*tokio::task::local::*"},
    {WAIT_WORK, IN_USER, "*tokio::*::park*"},
    {TRAIT_HOME, IN_USER, "*tokio::*::park*"},
    {TRAIT_LEAVES_TASK, IN_USER, "*tokio::*::block_in_place*"},
    {TRAIT_TASK_ROOT, IN_USER, "tokio::runtime::task::* *tokio::*::Harness*::poll"},
    {TRAIT_BLOCKING_POOL, IN_USER, "*tokio::runtime::blocking::* *tokio::runtime::task::*"},
    {TRAIT_ASYNC_SCHEDULER, IN_USER,
     "*tokio::*::worker::Context* *tokio::*::worker::run* *tokio::*::current_thread::Context* "
     "*tokio::*::current_thread::CoreGuard* *tokio::task::local::*"},
    {TRAIT_RUNTIME_LOCK, IN_USER,
     "tokio::sync::* tokio::*::io::* tokio::*::time::* tokio::*::inject::*"},
    {0},
};

const RuntimeTable tokio_functions = {
    .rules = rules,
    .own_functions = "[<&]*tokio::",
    .blind_spot =
        "A Tokio task that awaits a lock, a channel or a socket leaves only a parked worker, so "
        "such waits cannot be seen here. Only a task that blocks its thread can.",
};
