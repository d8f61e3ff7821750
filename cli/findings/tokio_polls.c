/* The two findings of --tokio-polls. */
#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "cli/terminal/output.h"
#include "lib/base/units.h"
#include "lib/stalls/user_code.h"

#define CRITICAL_NS (50 * NS_PER_MS)

static const char *intern(const FindingContext *context, const char *text)
{
    return text ? g_string_chunk_insert_const(context->strings, text) : NULL;
}

/* Takes over the message, and points to the polls under way in the middle of the worst time. */
static void add(const FindingContext *context, Finding *finding, GString *message,
                bool is_of_thread)
{
    finding->process = intern(context, finding->thread->process->name);
    finding->severity = finding->longest_ns >= CRITICAL_NS ? SEVERITY_CRITICAL : SEVERITY_WARNING;
    finding->message = g_string_free(message, false);
    GString *command = finding_command(context, "why");
    g_string_append(command, " --span '*'");
    if (is_of_thread)
        g_string_append_printf(command, " --tid %u", finding->thread->tid);
    finding_append_time(context, command, "--at", finding->time_ns + finding->longest_ns / 2);
    finding->command = g_string_free(command, false);
    finding_add(context, finding);
}

static void append_count(GString *message, const Finding *finding, const char *noun)
{
    if (finding->count > 1)
        g_string_append_printf(
            message, "; %s %s of %s or more took %s", count_text(finding->count).text, noun,
            duration_text(LONG_POLL_NS).text, duration_text(finding->lost_ns).text);
}

static void add_long_poll(const FindingKind *kind, const FindingContext *context,
                          const SpanTotal *total)
{
    const SlowCall *worst = &total->slowest[0];
    Finding finding = {
        .kind = kind->name,
        .function = intern(context, total->name),
        .lost_ns = total->long_ns,
        .count = total->long_count,
        .thread = worst->thread,
        .stack = slow_call_stack(worst),
        .time_ns = worst->start_ns,
        .longest_ns = worst->duration_ns,
    };
    g_autofree char *name = abridged_name(total->name);
    GString *message = g_string_new(NULL);
    g_string_printf(message, "a poll of %s held %s[%u] for %s: %s running, %s runnable, %s waiting",
                    name, thread_name(worst->thread), worst->thread->tid,
                    duration_text(worst->duration_ns).text,
                    duration_text(worst->state_ns[THREAD_RUNNING]).text,
                    duration_text(worst->state_ns[THREAD_RUNNABLE]).text,
                    duration_text(slow_call_waiting_ns(worst)).text);
    const char *function = finding.stack ? program_function(finding.stack) : NULL;
    if (function && !g_str_has_prefix(function, total->name)) {
        g_autofree char *place = abridged_name(function);
        g_string_append_printf(message, ", in %s", place);
    }
    append_count(message, &finding, "polls");
    g_string_append(message, worst->state_ns[THREAD_RUNNABLE] > worst->duration_ns / 2
                                 ? "; the worker lacked a CPU"
                                 : "; yield more often, or move the work to spawn_blocking");
    add(context, &finding, message, true);
}

static void examine_polls(const FindingKind *kind, const FindingContext *context)
{
    const GPtrArray *totals = context->summary->spans->totals;
    for (guint i = 0; i < totals->len; i++) {
        const SpanTotal *total = totals->pdata[i];
        if (total->type == EVENT_POLL && total->long_count)
            add_long_poll(kind, context, total);
    }
}

static void examine_wakes(const FindingKind *kind, const FindingContext *context)
{
    const WakeDelays *wakes = context->summary->spans->wakes;
    if (!wakes || !wakes->long_count)
        return;
    const TraceEvent *worst = &wakes->worst;
    Finding finding = {
        .kind = kind->name,
        .lost_ns = wakes->long_ns,
        .count = wakes->long_count,
        .thread = worst->thread,
        .time_ns = worst->time_ns,
        .longest_ns = worst->duration_ns,
    };
    g_autofree char *name = abridged_name((worst->topic ? worst->topic->name : NULL) ?: "a task");
    GString *message = g_string_new(NULL);
    g_string_printf(message, "%s was woken, and then waited %s for a Tokio worker to poll it", name,
                    duration_text(worst->duration_ns).text);
    append_count(message, &finding, "such delays");
    add(context, &finding, message, false);
}

const FindingKind long_poll_kind = {.name = "long_poll", .examine = examine_polls};
const FindingKind wake_to_poll_delay_kind = {.name = "wake_to_poll_delay",
                                             .examine = examine_wakes};
