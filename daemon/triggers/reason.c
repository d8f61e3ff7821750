#include "daemon/triggers/reason.h"

#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_FUNCTION_BYTES 200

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

/*
 * The innermost function that a reader will know. Names such as __lll_lock_wait are libc's own, and
 * so is what its debug file shows inlined in them.
 */
static const char *waiting_function(const TraceStack *stack)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        if (frame->module && frame->function && !frame->inlined &&
            !g_str_has_prefix(frame->function, "__") && !g_str_equal(frame->function, "syscall"))
            return frame->function;
    }
    return NULL;
}

char *reason_for_wait(const Interval *wait, WaitKind kind)
{
    GString *text = name_thread(wait->thread);
    g_string_append_printf(text, "waited %s%s",
                           wait->entry_seen && wait->finished ? "" : "at least ",
                           duration_text(wait->end_ns - wait->entered_ns).text);
    const char *function = waiting_function(wait->stack);
    if (wait->state == THREAD_RUNNABLE)
        g_string_append_printf(text, " for CPU %u", wait->cpu);
    else if (function)
        g_string_append_printf(text, " in %.*s", MAX_FUNCTION_BYTES, function);
    if (kind != WAIT_UNKNOWN)
        g_string_append_printf(text, " (%s)", wait_kind_name(kind));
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
