/* The processes and threads that are targets, and how each subscription sees them. */
#pragma once

#include "bpf/shared.h"
#include "daemon/targets/cgroup_identity.h"
#include "daemon/targets/subscription.h"

#include <sys/types.h>

typedef struct Process {
    pid_t pid;
    uint64_t born_ns;
    uint64_t listed_ns; /* when it was read from /proc; records from before then are old news */
    uint64_t space;
    unsigned rereadings;     /* how often its mappings were read again */
    struct target_mode mode; /* as BPF has it */
    uint64_t marked_ns;      /* when `mode` was last set */
    char name[NAME_BYTES + 1];
    CgroupIdentity *cgroups; /* NULL if the process was gone before they could be read */
    bool is_dying;
    uint64_t records;            /* about its threads, since its counters were last read */
    uint64_t vanished_ns;        /* when it was first seen not to exist */
    GPtrArray *subscriptions;    /* in the order in which they took it up */
    const Subscription *primary; /* see process_choose_primary() */
    GQueue threads;
} Process;

/* A thread as one session sees it. */
typedef struct SessionThread {
    Subscription *subscription;
    const TraceThread *thread;
    uint64_t sample_credit;
} SessionThread;

typedef struct Thread {
    uint32_t tid;
    uint64_t born_ns;
    char name[NAME_BYTES + 1];
    Process *process;
    GList link;
    uint64_t stackless_since_ns; /* of a wait whose stack was shed, or 0 */
    bool is_listed_as_stackless;
    uint8_t state;        /* the ThreadState that its last switch or wakeup left it in */
    uint64_t switched_ns; /* the time of its last switch */
    unsigned session_count;
    SessionThread *sessions; /* in the order of the process's subscriptions */
} Thread;

typedef struct ThreadTable ThreadTable;

ThreadTable *thread_table_new(void);
void thread_table_free(ThreadTable *table);

Process *thread_table_find_process(const ThreadTable *table, pid_t pid);
Thread *thread_table_find(const ThreadTable *table, uint32_t tid);

/* A list of its own, so the table may change while the caller goes through it. */
GPtrArray *thread_table_processes(const ThreadTable *table);

/* Neither id may be in use. */
Process *thread_table_add_process(ThreadTable *table, const struct thread_identity *identity);
Thread *thread_table_add(ThreadTable *table, Process *process,
                         const struct thread_identity *identity);

void thread_table_remove(ThreadTable *table, Thread *thread);

/* It must have no threads left. */
void thread_table_remove_process(ThreadTable *table, Process *process);

bool process_has(const Process *process, const Subscription *subscription);
void process_subscribe(Process *process, Subscription *subscription);
void process_unsubscribe(Process *process, Subscription *subscription);

/*
 * Settles which subscription answers for the process in sums over sessions, so that each moment
 * counts once. Those for which that changes see its threads renamed, all at `time_ns`.
 */
void process_choose_primary(Process *process, uint64_t time_ns);

void process_rename(Process *process, const char name[NAME_BYTES]);
void thread_rename(Thread *thread, const char name[NAME_BYTES]);

/* Makes each session's TraceThread anew, after a change to the thread's process. */
void thread_redescribe(Thread *thread);

/* How the subscription sees the thread, or NULL if it does not record it. */
const TraceThread *thread_seen_by(const Thread *thread, const Subscription *subscription);

/* Delivers an event about the thread to one subscription, or to all if that is NULL. */
void thread_announce(const Thread *thread, const Subscription *only, TraceEvent event);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ThreadTable, thread_table_free)
