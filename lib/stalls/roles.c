#include "lib/stalls/roles.h"

#include "lib/events/names_only.h"
#include "lib/events/topic.h"
#include "lib/stalls/user_code.h"

#define MAX_POOLS 1024
#define MAX_SITES 4096
#define MAX_SITES_OF_POOL 256
#define MAX_ROLES_OF_POOL 32

#define KNOWN_TURNS 5
#define LONG_FACTOR 4 /* times the 90th percentile */

/* A site at which threads wait so many times for each turn that comes there is a loop of its own.
 */
#define HABIT_VISITS 16

/* A Place, with what finds its site. */
typedef struct KnownPlace {
    Place place;
    const Pool *pool;      /* for which `place.site` was found; only compared */
    const TraceStack *key; /* a reference, once it has been needed */
} KnownPlace;

struct Roles {
    WaitClassifier *classifier;
    GPtrArray *pools;
    GHashTable *pools_by_name;
    unsigned site_count;
    ObjectCache places; /* by stack */
};

static void free_place(void *place)
{
    trace_unref(((KnownPlace *)place)->key);
    g_free(place);
}

static void free_site(void *site)
{
    trace_unref(((Site *)site)->stack);
    g_free(site);
}

static void free_role(void *role)
{
    trace_unref(((Role *)role)->name);
    sample_set_free(((Role *)role)->samples);
    g_free(role);
}

static void free_pool(void *data)
{
    Pool *pool = data;
    g_hash_table_unref(pool->sites_by_key);
    g_ptr_array_unref(pool->sites);
    g_ptr_array_unref(pool->roles);
    g_free(pool->process);
    g_free(pool->name);
    g_free(pool);
}

static guint hash_pool(const void *pool)
{
    return g_str_hash(((const Pool *)pool)->process) * 31 + g_str_hash(((const Pool *)pool)->name);
}

static gboolean same_pool(const void *a, const void *b)
{
    const Pool *first = a, *second = b;
    return g_str_equal(first->process, second->process) && g_str_equal(first->name, second->name);
}

Roles *roles_new(WaitClassifier *classifier)
{
    Roles *roles = g_new(Roles, 1);
    *roles =
        (Roles){classifier, g_ptr_array_new_with_free_func(free_pool),
                g_hash_table_new(hash_pool, same_pool), .places = object_cache_make(free_place)};
    return roles;
}

void roles_free(Roles *roles)
{
    if (!roles)
        return;
    object_cache_clear(&roles->places);
    g_hash_table_unref(roles->pools_by_name);
    g_ptr_array_unref(roles->pools);
    g_free(roles);
}

const GPtrArray *roles_pools(const Roles *roles)
{
    return roles->pools;
}

static void forget_places(Roles *roles)
{
    object_cache_clear(&roles->places);
    roles->places = object_cache_make(free_place);
}

static void forget_empty_pools(Roles *roles)
{
    guint count = roles->pools->len;
    for (guint i = count; i-- > 0;) {
        Pool *pool = roles->pools->pdata[i];
        if (pool->threads)
            continue;
        roles->site_count -= pool->sites->len;
        g_hash_table_remove(roles->pools_by_name, pool);
        g_ptr_array_remove_index(roles->pools, i);
    }
    if (roles->pools->len < count)
        forget_places(roles);
}

static Site *add_site(Roles *roles, Pool *pool, const TraceStack *stack)
{
    Site *site = g_new(Site, 1);
    *site = (Site){pool, trace_ref(stack), .bit = UINT64_C(1) << pool->sites->len % 64};
    g_ptr_array_add(pool->sites, site);
    roles->site_count++;
    return site;
}

static Pool *add_pool(Roles *roles, const char *process, const char *name)
{
    if (roles->pools->len >= MAX_POOLS || roles->site_count >= MAX_SITES)
        forget_empty_pools(roles);
    if (roles->pools->len >= MAX_POOLS)
        return NULL;
    Pool *pool = g_new(Pool, 1);
    *pool = (Pool){g_strdup(process), g_strdup(name), g_ptr_array_new_with_free_func(free_site),
                   g_hash_table_new_full(NULL, NULL, trace_release, NULL),
                   g_ptr_array_new_with_free_func(free_role)};
    pool->birth = add_site(roles, pool, NULL);
    g_ptr_array_add(roles->pools, pool);
    g_hash_table_add(roles->pools_by_name, pool);
    return pool;
}

Pool *roles_join(Roles *roles, const char *process, const char *name)
{
    Pool *pool = g_hash_table_lookup(roles->pools_by_name, &(Pool){(char *)process, (char *)name});
    pool = pool ?: add_pool(roles, process, name);
    if (pool)
        pool->threads++;
    return pool;
}

void pool_leave(Pool *pool)
{
    if (pool)
        pool->threads--;
}

/*
 * The frames that tell one site from another. The kernel has several ways through one system call,
 * and generated code moves as it is compiled anew, so both are left out.
 */
static TraceStack stable_frames(const TraceStack *stack)
{
    TraceStack stable = {.end = stack->end, .frames = stack->frames};
    if (!stack->depth)
        return stable;
    const TraceFrame *const *end = stack->frames + stack->depth;
    while (stable.frames < end && !stable.frames[0]->module)
        stable.frames++;
    for (; stable.frames + stable.depth < end; stable.depth++) {
        const TraceFrame *frame = stable.frames[stable.depth];
        if (!frame->function && frame->module && !g_strcmp0(frame->module->path, GENERATED_CODE)) {
            stable.end = STACK_CUT_UNKNOWN;
            break;
        }
    }
    return stable;
}

static uint8_t handicap_of(WaitClass class)
{
    static const uint8_t handicaps[WAIT_KIND_COUNT] = {
        [WAIT_ACCEPT] = 0,     [WAIT_WORK] = 1,  [WAIT_UNKNOWN] = 1, [WAIT_SIGNAL] = 1,
        [WAIT_EVENT_LOOP] = 2, [WAIT_INPUT] = 3, [WAIT_SLEEP] = 5,   [WAIT_CHILD] = 5,
    };
    return has_trait(class.traits, TRAIT_EPOLL) ? 0 : handicaps[class.kind];
}

static void describe_site(Site *site, WaitClass class)
{
    TraceStack stable = stable_frames(site->stack);
    site->depth = 0;
    for (uint32_t i = 0; i < stable.depth; i++)
        site->depth += !stable.frames[i]->inlined && !frame_is_of_system_library(stable.frames[i]);
    site->is_cut = stable.end != STACK_WHOLE;
    site->is_generated = site->stack->depth &&
                         stable.frames + stable.depth < site->stack->frames + site->stack->depth;
    site->kind = class.kind;
    site->handicap = handicap_of(class);
    site->is_server = class.kind == WAIT_ACCEPT || has_trait(class.traits, TRAIT_EPOLL);
    site->is_background = stack_is_background(site->stack);
    site->is_declared_home = class.is_declared || has_trait(class.traits, TRAIT_HOME);
}

static Site *find_site(Roles *roles, Pool *pool, KnownPlace *known, const TraceStack *stack)
{
    if (!known->key) {
        TraceStack stable = stable_frames(stack);
        known->key = names_only_stack(&stable);
    }
    Site *site = g_hash_table_lookup(pool->sites_by_key, known->key);
    if (site || pool->sites->len >= MAX_SITES_OF_POOL || roles->site_count >= MAX_SITES)
        return site;
    site = add_site(roles, pool, stack);
    site->is_home = true;
    describe_site(site, known->place.class);
    g_hash_table_insert(pool->sites_by_key, trace_ref(known->key), site);
    return site;
}

static const Place *work_out_place(Roles *roles, KnownPlace *known, Pool *pool, ThreadState state,
                                   const TraceStack *stack)
{
    known = known ?: object_cache_put(&roles->places, stack, g_new0(KnownPlace, 1));
    if (known->place.state != state)
        known->place = (Place){wait_classify(roles->classifier, state, stack), state};
    known->pool = pool;
    known->place.site =
        pool && !known->place.class.is_stall ? find_site(roles, pool, known, stack) : NULL;
    return &known->place;
}

const Place *roles_place(Roles *roles, Pool *pool, ThreadState state, const TraceStack *stack)
{
    KnownPlace *known = object_cache_get(&roles->places, stack);
    if (G_LIKELY(known && known->place.state == state && known->pool == pool))
        return &known->place;
    return work_out_place(roles, known, pool, state, stack);
}

void roles_reclassify(Roles *roles)
{
    forget_places(roles);
    for (guint i = 0; i < roles->pools->len; i++) {
        const GPtrArray *sites = ((const Pool *)roles->pools->pdata[i])->sites;
        for (guint j = 1; j < sites->len; j++) {
            Site *site = sites->pdata[j];
            describe_site(site, wait_classify(roles->classifier, THREAD_SLEEPING, site->stack));
        }
    }
}

/* Whether a wait at `site` looks like part of a turn that began at `home`. */
static bool lies_within(const Site *site, const Site *home)
{
    if (site->is_declared_home || site->kind == WAIT_SIGNAL || home->kind == WAIT_SIGNAL)
        return false;
    if (home->is_declared_home || !home->stack)
        return true;
    if (site->is_generated && !home->is_cut)
        return true;
    if (site->is_cut || home->is_cut)
        return site->handicap > home->handicap;
    /* A queue or a poller often has two calls side by side, with and without a timeout. */
    bool may_be_twin = site->kind == home->kind && site->kind != WAIT_INPUT;
    return site->depth + site->handicap > home->depth + home->handicap + may_be_twin;
}

/* A thread that passed a site once, as it started, has not shown that it will come back. */
static bool is_passing(const Site *home)
{
    return home->visits <= 1 && !home->is_server && !home->is_declared_home;
}

static bool is_habit(const Site *site, const Site *home)
{
    return site->visits >= (is_passing(home) ? 1 : HABIT_VISITS) * site->entries &&
           site->visits >= home->visits;
}

Role *role_new(const Site *home)
{
    Pool *pool = home->pool;
    g_autoptr(GString) name = g_string_new(pool->process);
    if (!g_str_equal(pool->process, pool->name))
        g_string_append_printf(name, "/%s", pool->name);
    const TraceFrame *frame = home->is_declared_home ? NULL : known_frame(home->stack);
    if (frame && frame->function)
        g_string_append_printf(name, " in %s", frame->function);
    else if (!home->stack)
        g_string_append(name, " from birth");
    Role *role = g_new0(Role, 1);
    role->name = trace_topic_new(name->str, NULL);
    g_ptr_array_add(pool->roles, role);
    return role;
}

/* Homes that one thread uses by turns, neither inside the other, have one role. */
static Role *role_for(Site *site, const Site *from)
{
    Pool *pool = site->pool;
    if (site->is_declared_home && !site->is_background)
        return pool->parked = pool->parked ?: role_new(site);
    if (from && from->stack && from->kind == site->kind && !lies_within(site, from) &&
        !lies_within(from, site))
        return from->role;
    return pool->roles->len < MAX_ROLES_OF_POOL ? role_new(site) : NULL;
}

void site_promote(Site *site, const Site *from)
{
    site->role = site->role ?: role_for(site, from);
}

bool site_admit(Site *site, const Site *from, uint64_t *seen)
{
    if (from && lies_within(site, from)) {
        site->entries += !(*seen & site->bit);
        *seen |= site->bit;
        site->is_home = is_habit(site, from);
    }
    if (!site->is_home && !site->is_declared_home)
        return false;
    site_promote(site, from);
    return true;
}

/* A loop of timeouts within an established turn is a retry, however long it goes on. */
void site_count_inner_wait(Site *site, const Site *home, bool has_timed_out)
{
    site->visits += !has_timed_out || !home || is_passing(home) ||
                    (!role_is_known(home->role) && !home->is_server && !home->is_declared_home);
}

void role_halve(Role *role)
{
    role->count = 0;
    for (unsigned i = 0; i < ROLE_BUCKETS; i++)
        role->count += role->buckets[i] /= 2;
}

bool role_is_known(const Role *role)
{
    return role && role->count >= KNOWN_TURNS;
}

/* The middle of the bucket. */
static uint64_t percentile_ns(const Role *role, unsigned percent)
{
    uint64_t rank = (uint64_t)role->count * percent / 100;
    unsigned bucket = 0;
    for (uint64_t seen = role->buckets[0]; seen < rank && bucket + 1 < ROLE_BUCKETS;)
        seen += role->buckets[++bucket];
    uint64_t bottom_ns = bucket ? histogram_bucket_top(bucket - 1, ROLE_STEP_BITS) : 0;
    return (bottom_ns + histogram_bucket_top(bucket, ROLE_STEP_BITS)) / 2 + 1;
}

uint64_t role_usual_ns(const Role *role)
{
    return role_is_known(role) ? percentile_ns(role, 50) : 0;
}

bool role_finds_long(const Role *role, uint64_t length_ns)
{
    return role_is_known(role) && length_ns > LONG_FACTOR * percentile_ns(role, 90);
}
