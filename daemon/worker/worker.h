/* The daemon's end of the worker: starts it, asks one question at a time, and replaces it. */
#pragma once

#include "daemon/worker/messages.h"
#include "lib/base/error.h"

#include <sys/types.h>

typedef struct Worker Worker;

/*
 * Runs from the main loop, once for each question and within 2 s of it (20 s of a search). It gets
 * either an answer, checked to be well-formed, or NULL and what happened to the worker.
 */
typedef void WorkerCallback(void *context, const WorkerAnswer *answer, const char *failure);

/* Waits until the first worker has confined itself. Nothing else here waits. */
Worker *worker_new(WorkerCallback *callback, void *context, GError **error);
void worker_free(Worker *worker);

/* `fd` may be -1, and stays the caller's. Until the callback no other question may be asked. */
void worker_describe(Worker *worker, const WorkerRequest *question, int fd);

/* Drops the open question, without a callback, and the process that is stuck on it. */
void worker_give_up(Worker *worker);

/* Returns false if the worker is too busy to be told; tell it again later. */
bool worker_forget(Worker *worker, uint64_t file_id);

typedef struct WorkerUsage {
    uint64_t cpu_ns; /* of every worker so far */
    uint64_t restarts;
    pid_t pid; /* 0 if none is running */
} WorkerUsage;

WorkerUsage worker_usage(const Worker *worker);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Worker, worker_free)
