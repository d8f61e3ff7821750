#include "daemon/triggers/reason.h"

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stalls/stall_words.h"

#define MAX_FUNCTION_BYTES 200
#define MAX_PREDICATE_BYTES (MAX_FUNCTION_BYTES + 100)

static GString *name_thread(const TraceThread *thread)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s (tid %u) ", thread->name ? thread->name : "?", thread->tid);
    return text;
}

static char *finish(GString *text)
{
    g_autofree char *raw = g_string_free(text, false);
    return text_printable(raw);
}

char *reason_for_stall(const Stall *stall)
{
    GString *text = name_thread(stall->interval.thread);
    g_autofree char *predicate = stall_predicate(stall);
    g_string_append_printf(text, "%.*s", MAX_PREDICATE_BYTES, predicate);
    if (stall->kind == STALL_WAIT && stall->interval.wait_kind != WAIT_UNKNOWN)
        g_string_append_printf(text, " (%s)", wait_kind_name(stall->interval.wait_kind));
    return finish(text);
}

char *reason_for_span(const TraceEvent *event)
{
    GString *text = name_thread(event->thread);
    g_string_append_printf(text, "spent %s in a %s of %.*s", duration_text(event->duration_ns).text,
                           event->type == EVENT_POLL ? "poll" : "call", MAX_FUNCTION_BYTES,
                           event->topic->name);
    return finish(text);
}

char *reason_for_death(const TraceEvent *event)
{
    GString *text = name_thread(event->thread);
    const char *signal = sigabbrev_np((int)event->value);
    if (event->type == EVENT_OOM)
        g_string_append(text, "was killed for lack of memory");
    else
        g_string_append_printf(text, "died of SIG%s", signal ? signal : "?");
    return finish(text);
}
