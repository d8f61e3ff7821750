/* The processes and threads that are targets, and how each subscription sees them. */
#pragma once

#include "bpf/shared.h"
#include "daemon/targets/cgroup_identity.h"
#include "daemon/targets/subscription.h"

#include <sys/types.h>

typedef struct Process {
    pid_t pid;
    uint64_t born_ns;
    uint64_t listed_ns; /* what happened to it before this was already taken into account */
    uint64_t space;
    unsigned rereadings;     /* of its mappings */
    struct target_mode mode; /* as BPF has it */
    uint64_t marked_ns;      /* when that was last set */
    char name[NAME_BYTES + 1];
    Placement *placement; /* NULL if it was gone before that could be read */
    bool is_dying;
    uint64_t records;            /* about its threads, since its counters were last read */
    uint64_t vanished_ns;        /* when it was first seen not to exist */
    GPtrArray *subscriptions;    /* in the order in which they took it up */
    const Subscription *primary; /* all others see it as a copy */
    GQueue threads;
} Process;

typedef struct View {
    Subscription *subscription;
    const TraceThread *thread;
    uint64_t sample_credit;
} View;

typedef struct Thread {
    uint32_t tid;
    uint64_t born_ns;
    char name[NAME_BYTES + 1];
    Process *process;
    GList link;
    uint64_t stackless_since_ns; /* of a wait whose stack was shed, or 0 */
    bool is_listed_for_sweep;
    bool is_on_cpu;
    uint64_t switched_ns; /* when that last changed */
    unsigned view_count;
    View *views; /* in the order of the process's subscriptions */
} Thread;

typedef struct Roster Roster;

Roster *roster_new(void);
void roster_free(Roster *roster);

Process *roster_process(const Roster *roster, pid_t pid);
Thread *roster_thread(const Roster *roster, uint32_t tid);

/* A list of its own, so the roster may change while the caller goes through it. */
GPtrArray *roster_processes(const Roster *roster);

/* Neither id may be in use. */
Process *roster_add_process(Roster *roster, const struct thread_identity *identity);
Thread *roster_add_thread(Roster *roster, Process *process, const struct thread_identity *identity);

void roster_remove_thread(Roster *roster, Thread *thread);

/* It must have no threads left. */
void roster_remove_process(Roster *roster, Process *process);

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

/* Takes in a change to its process. */
void thread_redescribe(Thread *thread);

/* How the subscription sees the thread, or NULL if it does not record it. */
const TraceThread *thread_seen_by(const Thread *thread, const Subscription *subscription);

/* Delivers an event about the thread to one subscription, or to all if that is NULL. */
void thread_announce(const Thread *thread, const Subscription *only, TraceEvent event);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Roster, roster_free)
