#include "cli/findings/root_holders.h"

#include "lib/stalls/wait_end.h"

typedef struct PastWait {
    uint64_t start_ns;
    uint64_t end_ns;
    Holder root; /* holds references */
} PastWait;

static void release_root(const PastWait *past)
{
    trace_unref(past->root.thread);
    trace_unref(past->root.stack);
}

static void free_past(void *past)
{
    release_root(past);
    g_free(past);
}

ObjectCache root_holders_make(void)
{
    return object_cache_make(free_past);
}

Holder root_holder_of(ObjectCache *holders, const Interval *wait)
{
    if (!wait->waker || wait_was_cut_short(wait))
        return (Holder){0};
    uint64_t length_ns = interval_length_ns(wait);
    const PastWait *wakers = object_cache_get(holders, wait->waker);
    bool was_victim =
        wakers && wakers->end_ns > MAX(wakers->start_ns, wait->entered_ns) + length_ns / 2;
    Holder root = was_victim ? wakers->root : (Holder){wait->waker, wait->waker_stack};

    /* The short waits with which a thread gets going again must not hide the long one. */
    PastWait *own = object_cache_get(holders, wait->thread);
    if (own && wait->end_ns - own->end_ns < own->end_ns - own->start_ns)
        return root;
    PastWait latest = {
        wait->entered_ns, wait->end_ns, {trace_ref(root.thread), trace_ref(root.stack)}};
    own = own ?: object_cache_put(holders, wait->thread, g_new0(PastWait, 1));
    release_root(own);
    *own = latest;
    return root;
}
