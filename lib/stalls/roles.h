/*
 * Learns where threads wait for their next piece of work, and how long a piece usually takes.
 *
 * A *site* is a stack at which the threads of one pool make an idle wait. It is either a *home*, or
 * lies inside the turns that begin at some home. The threads that wait at one home have one *role*.
 * docs/stalls.md has the rules in words.
 */
#pragma once

#include "lib/base/histogram.h"
#include "lib/stalls/sample_set.h"
#include "lib/stalls/wait_classifier.h"

/* Each power of two is split into eight buckets. The last also takes all that is longer. */
#define ROLE_STEP_BITS 3
#define ROLE_BUCKETS 304
#define ROLE_MEMORY_TURNS 65536 /* at this many the counts are halved, so the usual can drift */

typedef struct Role {
    const TraceTopic *name; /* "nginx in ngx_epoll_process_events" */
    SampleSet *samples;     /* recent ones, from short turns under heavy load; or NULL */
    uint32_t count;
    uint32_t buckets[ROLE_BUCKETS];
} Role;

typedef struct Site {
    struct Pool *pool;
    const TraceStack *stack; /* one that waited here; NULL for a pool's `birth` */
    Role *role;              /* NULL until it has been a home */
    uint64_t visits;
    uint64_t entries; /* the turns, begun at some better home, that have waited here */
    bool is_home;

    /* These follow from the stack. */
    bool is_declared_home; /* by a runtime's table or the operator */
    bool is_background;
    bool is_server;    /* an event loop or a listener */
    bool is_cut;       /* so `depth` is only a lower bound */
    bool is_generated; /* what cuts it is code that the process has generated */
    uint8_t kind;
    uint8_t handicap; /* how unlike a home its kind of wait is, in frames of depth */
    uint32_t depth;
    uint64_t bit; /* stands for it in a thread's set of the sites of one turn */
} Site;

/* The threads of one program whose names differ only in their numbers. */
typedef struct Pool {
    char *process;
    char *name;
    GPtrArray *sites; /* in order of appearance, starting with `birth` */
    GHashTable *sites_by_key;
    GPtrArray *roles;
    Site *birth;      /* the home of a thread that is born for one request */
    Role *parked;     /* shared by all the homes that are declared, or NULL */
    unsigned threads; /* that are alive; a pool with none may be forgotten */
} Pool;

typedef struct Roles Roles;

/* It borrows the classifier. */
Roles *roles_new(WaitClassifier *classifier);
void roles_free(Roles *roles);

/* Finds or adds a pool, and counts a thread in it until pool_leave(). NULL if there is no room. */
Pool *roles_join(Roles *roles, const char *process, const char *name);
void pool_leave(Pool *pool);

const GPtrArray *roles_pools(const Roles *roles);

/* What follows from the state and the stack of a wait. */
typedef struct Place {
    WaitClass class;
    ThreadState state;
    Site *site; /* of the pool that last waited here; NULL for a stall, or if there is no room */
} Place;

/* Borrowed until the next call. The stack must not be missing, but the pool may be NULL. */
const Place *roles_place(Roles *roles, Pool *pool, ThreadState state, const TraceStack *stack);

/* Call when the classifier's patterns have changed. */
void roles_reclassify(Roles *roles);

/*
 * Decides whether a site is a home, as a thread whose last home was `from`, or NULL, begins to wait
 * there. `seen` is that thread's set of the sites in its present turn.
 */
bool site_admit(Site *site, const Site *from, uint64_t *seen);

/* Gives a site a role, if it has none, as a thread makes it its home in place of `from`. */
void site_promote(Site *site, const Site *from);

/* Counts a wait that has ended inside a turn that began at `home`. */
void site_count_inner_wait(Site *site, const Site *home, bool has_timed_out);

/* Adds a role to a site's pool, and names it after that site. */
Role *role_new(const Site *home);

void role_halve(Role *role);

static inline void role_add_turn(Role *role, uint64_t length_ns)
{
    role->buckets[MIN(histogram_bucket(length_ns, ROLE_STEP_BITS), ROLE_BUCKETS - 1)]++;
    if (G_UNLIKELY(++role->count >= ROLE_MEMORY_TURNS))
        role_halve(role);
}

/* Whether it has had enough turns for any to be called unusual. It may be NULL. */
bool role_is_known(const Role *role);

/* Its median turn, or 0 if it is not known. */
uint64_t role_usual_ns(const Role *role);

/* False if it is not known. */
bool role_finds_long(const Role *role, uint64_t length_ns);
