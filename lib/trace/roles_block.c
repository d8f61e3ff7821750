#include "lib/trace/roles_block.h"

#include "lib/trace/block.h"

/* Stored in traces, so it only grows. A pool's record is followed by those of its sites. */
typedef enum RecordKind {
    RECORD_POOL,
    RECORD_SITE,
    RECORD_TURN,
} RecordKind;

enum {
    FLAG_IN_TURN = 1,
    FLAG_WHOLE = 2,
    FLAG_BY_TIMER = 4,
    FLAG_BORN = 8,
    FLAG_FROM_BIRTH = 16,
    FLAG_HAS_WAITED = 32,
    FLAG_LOOPS = 64,
};

typedef struct Encoding {
    uint64_t time_ns;
    Dictionary *dictionary;
    GString *payload;
    GString *record;
} Encoding;

static void end_record(const Encoding *encoding, RecordKind kind)
{
    put_number(encoding->payload, kind);
    put_section(encoding->payload, encoding->record);
}

static void put_role(const Encoding *encoding, const Role *role)
{
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (unsigned bucket = 0; bucket < ROLE_BUCKETS; bucket++) {
        if (!role->buckets[bucket])
            continue;
        put_number(pairs, bucket);
        put_number(pairs, role->buckets[bucket]);
    }
    put_section(encoding->record, pairs);
}

/* Roles are numbered from 1 within their pool, and each is described where it is first used. */
static void put_pool(const Encoding *encoding, const Pool *pool)
{
    put_string(encoding->record, pool->process);
    put_string(encoding->record, pool->name);
    end_record(encoding, RECORD_POOL);
    g_autoptr(GPtrArray) roles = g_ptr_array_new();
    for (guint i = 0; i < pool->sites->len; i++) {
        const Site *site = pool->sites->pdata[i];
        put_number(encoding->record, dictionary_id(encoding->dictionary, site->stack));
        put_number(encoding->record, site->visits);
        put_number(encoding->record, site->entries);
        put_number(encoding->record, site->is_home);
        guint index = roles->len;
        bool is_new = site->role && !g_ptr_array_find(roles, site->role, &index);
        put_number(encoding->record, site->role ? index + 1 : 0);
        if (is_new) {
            g_ptr_array_add(roles, site->role);
            put_role(encoding, site->role);
        }
        end_record(encoding, RECORD_SITE);
    }
}

static void put_loop(const Encoding *encoding, const Turn *turn)
{
    GString *record = encoding->record;
    const Loop *loop = turn->loop;
    put_number(record, encoding->time_ns - turn->start_ns);
    put_number(record, loop->rounds);
    put_number(record, (uint64_t)(2 * loop->passes));
    put_number(record, loop->period_ns);
    put_number(record, loop->reported_ns);
    put_number(record, loop->whole.waited_ns);
    put_number(record, loop->whole.queued_ns);
    put_number(record, loop->longest_ns);
    if (!loop->longest_ns)
        return;
    put_number(record, encoding->time_ns - loop->longest.start_ns);
    put_number(record, loop->longest.waited_ns);
    put_number(record, loop->longest.queued_ns);
}

static void put_turn(void *context, const TraceThread *thread, const Turn *turn)
{
    const Encoding *encoding = context;
    GString *record = encoding->record;
    put_number(record, dictionary_id(encoding->dictionary, thread));
    const TraceStack *home = turn->home ? turn->home->stack : NULL;
    bool has_waited = turn->start_ns && turn->work.waited_ns;
    put_number(record, dictionary_id(encoding->dictionary, home));
    put_number(record, (turn->start_ns ? FLAG_IN_TURN : 0) | (turn->is_whole ? FLAG_WHOLE : 0) |
                           (turn->by_timer ? FLAG_BY_TIMER : 0) | (turn->born_ns ? FLAG_BORN : 0) |
                           (turn->home && !home ? FLAG_FROM_BIRTH : 0) |
                           (has_waited ? FLAG_HAS_WAITED : 0) | (turn->loop ? FLAG_LOOPS : 0));
    if (turn->born_ns) {
        put_number(record, encoding->time_ns - turn->born_ns);
        put_number(record, turn->home_waits);
    }
    if (turn->start_ns) {
        put_number(record, encoding->time_ns - turn->work.start_ns);
        put_number(record, turn->idled_ns);
        put_number(record, turn->sites);
        put_number(record, turn->work.waited_ns);
        put_number(record, turn->work.queued_ns);
        put_number(record, turn->work.longest_stall_ns);
    }
    if (has_waited) {
        put_number(record, dictionary_id(encoding->dictionary, turn->work.wait_stack));
        put_number(record, turn->work.wait_lead_ns);
        put_number(record, turn->work.wait_state);
        put_number(record, turn->work.wait_kind);
    }
    if (turn->loop)
        put_loop(encoding, turn);
    end_record(encoding, RECORD_TURN);
}

void roles_encode(const StallDetector *detector, uint64_t time_ns, Dictionary *dictionary,
                  GString *payload)
{
    g_autoptr(GString) record = g_string_new(NULL);
    Encoding encoding = {time_ns, dictionary, payload, record};
    const GPtrArray *pools = roles_pools(stall_detector_roles(detector));
    for (guint i = 0; i < pools->len; i++) {
        const Pool *pool = pools->pdata[i];
        if (pool->sites->len > 1 || pool->birth->role)
            put_pool(&encoding, pool);
    }
    stall_detector_visit_turns(detector, put_turn, &encoding);
}

typedef struct Decoding {
    uint64_t time_ns;
    const Dictionary *dictionary;
    StallDetector *detector;
    Pool *pool;       /* the latest, which it has joined; or NULL */
    GPtrArray *roles; /* of that pool */
} Decoding;

static void take_pool(Decoding *decoding, Cursor *record)
{
    g_autofree char *process = take_string(record), *name = take_string(record);
    pool_leave(decoding->pool);
    decoding->pool =
        roles_join(stall_detector_roles(decoding->detector), process ?: "", name ?: "");
    g_ptr_array_set_size(decoding->roles, 0);
}

static Site *site_at(const Decoding *decoding, Pool *pool, const TraceStack *stack)
{
    if (!pool || trace_stack_is_missing(stack))
        return NULL;
    return roles_place(stall_detector_roles(decoding->detector), pool, THREAD_SLEEPING, stack)
        ->site;
}

static void take_role(Cursor *record, Role *role)
{
    for (Cursor pairs = take_section(record); cursor_left(&pairs);) {
        uint64_t bucket = take_at_most(&pairs, ROLE_BUCKETS - 1);
        uint32_t count = take_at_most(&pairs, ROLE_MEMORY_TURNS - role->count);
        role->buckets[bucket] += count;
        role->count += count;
    }
}

/* A site is passed over if this reader's tables make a stall of it. */
static void take_site(Decoding *decoding, Cursor *record)
{
    Pool *pool = decoding->pool;
    const TraceStack *stack = take_object(record, decoding->dictionary, OBJECT_STACK);
    Site unused = {0}, *site = (pool && !stack ? pool->birth : site_at(decoding, pool, stack));
    site = site && !site->role ? site : &unused;
    site->visits = take_number(record);
    site->entries = take_at_most(record, UINT64_MAX >> 8);
    site->is_home = take_number(record);
    uint64_t number = take_at_most(record, decoding->roles->len + 1);
    if (number > decoding->roles->len) {
        g_ptr_array_add(decoding->roles, site == &unused ? NULL : role_new(site));
        take_role(record, decoding->roles->pdata[number - 1] ?: &(Role){0});
    }
    site->role = number ? decoding->roles->pdata[number - 1] : NULL;
    if (site->role && site->is_declared_home && !site->is_background)
        site->pool->parked = site->role;
}

static uint64_t take_time(const Decoding *decoding, Cursor *record)
{
    uint64_t age_ns = take_number(record);
    return decoding->time_ns - MIN(age_ns, decoding->time_ns);
}

static void take_main_wait(const Decoding *decoding, Cursor *record, Work *work)
{
    work->wait_stack = trace_ref(take_object(record, decoding->dictionary, OBJECT_STACK));
    work->wait_lead_ns = take_at_most(record, work->waited_ns);
    uint64_t state = take_number(record), kind = take_number(record);
    work->wait_state = state < THREAD_EXITED ? state : THREAD_UNKNOWN;
    work->wait_kind = kind < WAIT_KIND_COUNT ? kind : WAIT_UNKNOWN;
}

static void take_loop(const Decoding *decoding, Cursor *record, Turn *turn)
{
    uint64_t start_ns = take_time(decoding, record);
    if (!start_ns || start_ns > turn->start_ns) {
        cursor_fail(record);
        return;
    }
    uint64_t length_ns = turn->start_ns - start_ns;
    Loop *loop = turn->loop = g_new0(Loop, 1);
    turn->start_ns = start_ns;
    loop->rounds = take_at_most(record, UINT32_MAX);
    loop->passes = (double)take_at_most(record, 2 * loop->rounds) / 2;
    loop->period_ns = take_number(record);
    loop->reported_ns = take_at_most(record, length_ns);
    loop->whole.waited_ns = take_at_most(record, MAX_TIME_NS);
    loop->whole.queued_ns = take_at_most(record, MAX_TIME_NS);
    loop->longest_ns = take_at_most(record, length_ns);
    if (!loop->longest_ns)
        return;
    uint64_t longest_start_ns = take_time(decoding, record);
    loop->longest.start_ns =
        CLAMP(longest_start_ns, start_ns, turn->work.start_ns - loop->longest_ns);
    loop->longest.waited_ns = take_at_most(record, MAX_TIME_NS);
    loop->longest.queued_ns = take_at_most(record, MAX_TIME_NS);
}

static void take_turn(const Decoding *decoding, Cursor *record)
{
    const TraceThread *thread = take_object(record, decoding->dictionary, OBJECT_THREAD);
    const TraceStack *home = take_object(record, decoding->dictionary, OBJECT_STACK);
    uint64_t flags = take_number(record);
    Pool *pool;
    Turn *turn = thread ? stall_detector_turn(decoding->detector, thread, &pool) : NULL;
    if (!turn || turn->home)
        return;
    if (flags & FLAG_BORN) {
        turn->born_ns = take_time(decoding, record);
        turn->home_waits = take_at_most(record, INT8_MAX);
    }
    turn->home = flags & FLAG_FROM_BIRTH ? pool->birth : site_at(decoding, pool, home);
    if (!turn->home || !(flags & FLAG_IN_TURN))
        return;
    turn_begin(turn, take_time(decoding, record), flags & FLAG_WHOLE);
    turn->by_timer = flags & FLAG_BY_TIMER;
    turn->idled_ns = take_number(record);
    turn->sites = take_number(record);
    turn->work.waited_ns = take_at_most(record, MAX_TIME_NS);
    turn->work.queued_ns = take_at_most(record, MAX_TIME_NS);
    turn->work.longest_stall_ns = take_number(record);
    if (flags & FLAG_HAS_WAITED)
        take_main_wait(decoding, record, &turn->work);
    if (flags & FLAG_LOOPS)
        take_loop(decoding, record, turn);
}

bool roles_decode(Cursor payload, const Dictionary *dictionary, uint64_t time_ns,
                  StallDetector *detector)
{
    stall_detector_reset(detector);
    g_autoptr(GPtrArray) roles = g_ptr_array_new();
    Decoding decoding = {time_ns, dictionary, detector, .roles = roles};
    while (cursor_left(&payload)) {
        uint64_t kind = take_number(&payload);
        Cursor record = take_section(&payload);
        if (kind == RECORD_POOL)
            take_pool(&decoding, &record);
        else if (kind == RECORD_SITE)
            take_site(&decoding, &record);
        else if (kind == RECORD_TURN)
            take_turn(&decoding, &record);
        if (record.failed)
            cursor_fail(&payload);
    }
    pool_leave(decoding.pool);
    stall_detector_resume(detector);
    return !payload.failed;
}

void roles_copy(const StallDetector *from, uint64_t from_ns, StallDetector *to, uint64_t to_ns)
{
    g_autoptr(Dictionary) dictionary = dictionary_new();
    g_autoptr(GString) bytes = g_string_new(NULL);
    roles_encode(from, from_ns, dictionary, bytes);
    const uint8_t *first = (const uint8_t *)bytes->str;
    roles_decode((Cursor){first, first + bytes->len}, dictionary, to_ns, to);
}
