#include "lib/stalls/stall_words.h"

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/events/frame_names.h"
#include "lib/events/names_only.h"
#include "lib/stalls/user_code.h"

void append_known_frame(GString *text, const char *preposition, const TraceStack *stack)
{
    const TraceFrame *frame = known_frame(stack);
    if (frame)
        append_frame_name(text, preposition, frame);
}

void append_shared_frame(GString *text, const char *preposition, const TraceStack *stack)
{
    const TraceFrame *frame = known_frame(stack);
    if (!frame || frame->function) {
        append_known_frame(text, preposition, stack);
    } else if (!g_strcmp0(frame->module->path, GENERATED_CODE)) {
        g_string_append_printf(text, "%sgenerated code that has no names", preposition);
    } else {
        g_autofree char *module = text_printable(module_name(frame->module));
        g_string_append_printf(text, "%sunnamed code of %s", preposition, module);
    }
}

char *stall_main_activity(const Stall *stall)
{
    const Interval *most = &stall->interval;
    if (most->state == THREAD_RUNNABLE)
        return g_strdup("waiting for a CPU");
    const char *doing = most->wait_kind == WAIT_SLEEP ? "asleep" : "waiting";
    GString *text = g_string_new(most->state == THREAD_RUNNING ? "running" : doing);
    g_string_append(text, wait_kinds[most->wait_kind].phrase);
    if (most->state == THREAD_RUNNING)
        append_shared_frame(text, " in ", most->stack);
    else
        append_known_frame(text, " in ", most->stack);
    return g_string_free(text, false);
}

char *stall_predicate(const Stall *stall)
{
    const Interval *interval = &stall->interval;
    g_autofree char *length = g_strconcat(stall_is_whole(stall) ? "" : "at least ",
                                          duration_text(interval_length_ns(interval)).text, NULL);
    GString *text = g_string_new(NULL);
    if (stall->kind == STALL_TURN) {
        g_string_printf(text, "took %s over one turn", length);
        if (stall->usual_ns)
            g_string_append_printf(text, " (usually %s)", duration_text(stall->usual_ns).text);
        g_autofree char *activity = stall_main_activity(stall);
        g_string_append_printf(text, ", mostly %s", activity);
    } else if (stall->kind == STALL_SATURATED) {
        g_string_printf(text, "was saturated: its loop had next to no rest for %s", length);
    } else if (stall->kind == STALL_DELAY) {
        g_string_printf(text, "waited %s for CPU %u", length, interval->cpu);
    } else {
        g_string_printf(text, "%s %s%s", wait_kind_verb(interval->wait_kind), length,
                        wait_kinds[interval->wait_kind].phrase);
        append_known_frame(text, " in ", interval->stack);
    }
    return g_string_free(text, false);
}
