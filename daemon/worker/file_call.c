#include "daemon/worker/file_call.h"

#include "daemon/base/procfs.h"
#include "lib/base/clock.h"

#include <sys/resource.h>
#include <unistd.h>

/* The stream of events waits for a call, and its queue holds about twice this of a busy host. */
#define PATIENCE_MS 250
#define MAX_PATIENCE_MS 2000

#define WAIT_NS (50 * NS_PER_MS)
#define WAIT_SHARE 10

/* Each keeps a thread, and the service may have 64. */
#define MAX_STALLED_CALLS 24

/* What is remembered of a key whose calls have been slow. */
typedef struct SlowKey {
    uint64_t key;
    unsigned stalled_calls;
    unsigned patience_ms;
    uint64_t rested_ns; /* when the waits for it so far are paid for */
} SlowKey;

struct FileCall {
    FileWork work;
    FileCallEnded *ended; /* NULL once it has run, or is not to */
    void *context;
    guint timer;
    bool has_stalled;

    /* Under `lock`. */
    bool is_awaited; /* by file_call_wait(), which then frees it */
    bool has_returned;
    pid_t thread;
    uint64_t slept_ns;
};

/* A stalled call outlives whatever started it, so these belong to the process. */
static GHashTable *slow_keys;
static unsigned stalled_calls;
static GMutex lock;
static GCond returned;

static SlowKey *find_slow_key(uint64_t key)
{
    return slow_keys ? g_hash_table_lookup(slow_keys, &key) : NULL;
}

static SlowKey *add_slow_key(uint64_t key)
{
    slow_keys = slow_keys ?: g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    if (!find_slow_key(key))
        g_hash_table_add(slow_keys, g_memdup2(&(SlowKey){key, 0, PATIENCE_MS}, sizeof(SlowKey)));
    return find_slow_key(key);
}

bool file_calls_are_stalled(uint64_t key)
{
    const SlowKey *slow = find_slow_key(key);
    return slow && (slow->stalled_calls || stalled_calls >= MAX_STALLED_CALLS);
}

static void count_stall(FileCall *call)
{
    call->has_stalled = true;
    add_slow_key(call->work.key)->stalled_calls++;
    stalled_calls++;
}

/* A filesystem that is slow but alive gets more time, or its files would never be read. */
static void end_stall(const FileCall *call)
{
    SlowKey *slow = add_slow_key(call->work.key);
    uint64_t needed_ms = 2 * call->slept_ns / NS_PER_MS;
    if (needed_ms <= MAX_PATIENCE_MS)
        slow->patience_ms = MAX(slow->patience_ms, needed_ms);
    slow->stalled_calls--;
    stalled_calls--;
}

static gboolean on_returned(void *data)
{
    FileCall *call = data;
    g_clear_handle_id(&call->timer, g_source_remove);
    if (call->has_stalled)
        end_stall(call);
    if (call->ended)
        call->ended(call->context, call->work.data);
    call->work.free(call->work.data);
    g_free(call);
    return G_SOURCE_REMOVE;
}

static long count_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void run_call(void *data, G_GNUC_UNUSED void *context)
{
    FileCall *call = data;
    g_atomic_int_set(&call->thread, gettid());
    long sleeps = count_sleeps();
    uint64_t start_ns = monotonic_ns();
    call->work.run(call->work.data);
    uint64_t slept_ns = count_sleeps() > sleeps ? monotonic_ns() - start_ns : 0;

    g_mutex_lock(&lock);
    call->slept_ns = slept_ns;
    call->has_returned = true;
    bool is_awaited = call->is_awaited;
    g_cond_signal(&returned);
    g_mutex_unlock(&lock);
    if (!is_awaited)
        g_idle_add_full(G_PRIORITY_DEFAULT, on_returned, call, NULL);
}

static void *start_pool(G_GNUC_UNUSED void *context)
{
    return g_thread_pool_new(run_call, NULL, -1, false, NULL);
}

/* Returns false if there is no thread for it yet. It then runs when one comes free. */
static bool hand_over(FileCall *call)
{
    static GOnce once = G_ONCE_INIT;
    return g_thread_pool_push(g_once(&once, start_pool, NULL), call, NULL);
}

/* A call that merely waits for a CPU says nothing against its filesystem. */
static bool is_asleep(FileCall *call)
{
    pid_t thread = g_atomic_int_get(&call->thread);
    g_autofree char *status = thread > 0 ? procfs_read(thread, "status") : NULL;
    return thread < 0 || (status && !strstr(status, "\nState:\tR"));
}

static FileCall *call_new(const FileWork *work, bool is_awaited)
{
    FileCall *call = g_new(FileCall, 1);
    *call = (FileCall){.work = *work, .is_awaited = is_awaited};
    if (!hand_over(call))
        g_atomic_int_compare_and_exchange(&call->thread, 0, -1);
    return call;
}

static gboolean on_overdue(void *data)
{
    FileCall *call = data;
    bool sleeps = is_asleep(call);
    g_mutex_lock(&lock);
    bool has_stalled = sleeps && !call->has_returned;
    g_mutex_unlock(&lock);
    if (!has_stalled)
        return G_SOURCE_CONTINUE;
    call->timer = 0;
    count_stall(call);
    FileCallEnded *ended = call->ended;
    call->ended = NULL;
    if (ended)
        ended(call->context, NULL);
    return G_SOURCE_REMOVE;
}

FileCall *file_call_start(const FileWork *work, FileCallEnded *ended, void *context)
{
    const SlowKey *slow = find_slow_key(work->key);
    FileCall *call = call_new(work, false);
    call->ended = ended;
    call->context = context;
    call->timer = g_timeout_add(slow ? slow->patience_ms : PATIENCE_MS, on_overdue, call);
    return call;
}

void file_call_abandon(FileCall *call)
{
    if (call)
        call->ended = NULL;
}

/* Returns whether it has returned. If not, it is the loop's to free when it does. */
static bool await(FileCall *call)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    for (bool sleeps = false; !call->has_returned && !sleeps;) {
        gint64 end_us = g_get_monotonic_time() + (gint64)(WAIT_NS / NS_PER_US);
        while (!call->has_returned && g_cond_wait_until(&returned, &lock, end_us))
            continue;
        sleeps = !call->has_returned && is_asleep(call);
    }
    call->is_awaited = false;
    return call->has_returned;
}

bool file_call_wait(const FileWork *work)
{
    const SlowKey *slow = find_slow_key(work->key);
    uint64_t now_ns = monotonic_ns();
    if (file_calls_are_stalled(work->key) || (slow && slow->rested_ns > now_ns + NS_PER_S)) {
        work->free(work->data);
        return false;
    }
    FileCall *call = call_new(work, true);
    bool has_returned = await(call);
    uint64_t waited_ns = has_returned ? call->slept_ns : WAIT_NS;
    if (waited_ns) {
        SlowKey *charged = add_slow_key(work->key);
        charged->rested_ns = MAX(charged->rested_ns, now_ns) + WAIT_SHARE * waited_ns;
    }
    if (has_returned)
        g_free(call);
    else
        count_stall(call);
    return has_returned;
}

static void close_now(void *fd)
{
    close(*(int *)fd);
}

void file_call_close(int *fd)
{
    if (*fd >= 0)
        call_new(&(FileWork){.run = close_now, .free = g_free, .data = g_memdup2(fd, sizeof *fd)},
                 false);
    *fd = -1;
}
