/* Keeps the thread table, the marks in the kernel and the address spaces in step. */
#pragma once

#include "daemon/stacks/resolver.h"
#include "daemon/targets/long_wait_stacks.h"
#include "daemon/targets/task_scan.h"
#include "daemon/targets/thread_table.h"

typedef struct Targets {
    Kernel *kernel;
    Modules *modules;
    Resolver *resolver;
    ThreadTable *threads;
    TaskScan *scan;
    LongWaitStacks *long_waits;
    GPtrArray *subscriptions;
    char *container_logs;
    uint64_t time_ns;       /* how far the stream of records has been followed */
    uint64_t next_end_ns;   /* no subscription ends sooner; 0 if none is due to */
    uint64_t last_space;    /* the latest id of an address space that the daemon chose itself */
    uint32_t stray_tid;     /* the latest thread that sent a record, but is not in the table */
    uint64_t stray_records; /* how many such threads have sent */
} Targets;

/* It borrows the kernel and the modules, and takes the resolver. */
Targets *targets_new(Kernel *kernel, Modules *modules, Resolver *resolver,
                     const char *container_logs);
void targets_free(Targets *targets);

static inline void targets_expect_end(Targets *targets, uint64_t end_ns)
{
    if (!targets->next_end_ns || end_ns < targets->next_end_ns)
        targets->next_end_ns = end_ns;
}

/* Moves on to next_end_ns, where others take over from the subscriptions that end. */
void targets_pass_end(Targets *targets);

static inline void targets_advance(Targets *targets, uint64_t time_ns)
{
    while (G_UNLIKELY(targets->next_end_ns && time_ns >= targets->next_end_ns))
        targets_pass_end(targets);
    targets->time_ns = MAX(targets->time_ns, time_ns);
}

/* These act on the processes as they are now, wherever the stream has got to. */

/* Unless `born_ns` is 0, a process that was born at another time is left alone. */
bool targets_adopt(Targets *targets, Subscription *subscription, pid_t pid, uint64_t born_ns,
                   GError **error);

/* Does nothing for a subscription that leaves out children. */
void targets_adopt_descendants(Targets *targets, Subscription *subscription);
void targets_update(Targets *targets, const Subscription *subscription);
void targets_remove(Targets *targets, Subscription *subscription);

/* After records were lost: lists every process's threads and mappings afresh. */
void targets_relist(Targets *targets);

/* Unmarks the process of a thread that sends records though nobody wants them. */
void targets_release_stray(Targets *targets, uint32_t tid);

/* Call about once a second. It finds what no record tells of: see the steps in targets.c. */
void targets_tidy(Targets *targets);

/* The steps that these functions share with lifecycle.c. */

/* Each first drops an earlier owner of the id. targets_add_thread() is NULL for a known thread. */
Process *targets_add_process(Targets *targets, const struct thread_identity *identity);
Thread *targets_add_thread(Targets *targets, Process *process,
                           const struct thread_identity *identity);

/* Tells the subscriptions that it has left. The process stays even if it has no other thread. */
void targets_drop_thread(Targets *targets, Thread *thread);

/* Forgets a thread that has exited, and with the last one its process. */
void targets_remove_exited(Targets *targets, Thread *thread);

/* Takes `space`. NULL means an empty one. */
void targets_set_space(Targets *targets, Process *process, uint64_t id, AddressSpace *space);

/* Marks the process as its subscriptions want. If it has none it is dropped, and this is false. */
bool targets_apply_mode(Targets *targets, Process *process);
void targets_unsubscribe(Targets *targets, Process *process, Subscription *subscription);

/* NULL if the process has gone. */
CgroupIdentity *targets_read_cgroups(pid_t pid);

/* Reads the process's cgroups, and relabels its threads if they have changed. */
void targets_follow_cgroups(Targets *targets, Process *process);
