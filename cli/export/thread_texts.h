/* The printable names of threads, for formats that repeat them in every event. */
#pragma once

#include "cli/analysis/stack_names.h"
#include "lib/base/text.h"
#include "lib/events/object_cache.h"

/* Returns a new reference. A NULL thread means what it does in a Switch. */
static inline GRefString *thread_text(ObjectCache *texts, const TraceThread *thread)
{
    if (!thread)
        return g_ref_string_new("[idle or other]");
    GRefString *text = object_cache_get(texts, thread);
    if (!text) {
        g_autofree char *printable = text_printable(thread_name(thread));
        text = object_cache_put(texts, thread, g_ref_string_new(printable));
    }
    return g_ref_string_acquire(text);
}

static inline ObjectCache thread_texts_make(void)
{
    return object_cache_make((GDestroyNotify)g_ref_string_release);
}

static inline uint32_t tid_or_zero(const TraceThread *thread)
{
    return thread ? thread->tid : 0;
}
