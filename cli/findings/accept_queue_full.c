#include "cli/findings/kind.h"
#include "cli/terminal/output.h"
#include "lib/base/units.h"
#include "lib/events/topic.h"

/* A client whose connection is dropped tries again only after a second. */
#define CRITICAL_NS NS_PER_S

static void judge(const FindingKind *kind, const FindingContext *context, const Series *queue)
{
    const TraceProcess *process = queue->thread->process;
    const Series *drops =
        resources_sibling(&context->summary->resources, queue, COUNTER_ACCEPT_DROPS);
    json_auto_t *labels = trace_topic_details(queue->topic);
    GString *message = g_string_new(NULL);
    g_string_printf(message, "%s[%u] had %s connections waiting at %s, with a backlog of %s, ",
                    process->name ?: "", process->pid, count_text(queue->most).text,
                    json_string_value(json_object_get(labels, "address")) ?: "a socket",
                    count_text(queue->backlog).text);
    if (queue->full_ns)
        g_string_append_printf(message, "for %s", duration_text(queue->full_ns).text);
    else
        g_string_append_printf(message, "in %s of %s readings",
                               count_text(queue->full_readings).text,
                               count_text(queue->readings).text);
    if (drops && drops->growth)
        g_string_append_printf(message, "; packets dropped: %s", count_text(drops->growth).text);

    GString *command = finding_command(context, "why");
    g_string_append_printf(command, " --pid %u", process->pid);
    finding_append_time(context, command, "--at", queue->worst_start_ns + queue->worst_ns / 2);
    const char *name = process->name;
    finding_add(
        context,
        &(Finding){
            .kind = kind->name,
            .message = g_string_free(message, false),
            .command = g_string_free(command, false),
            .severity = queue->worst_ns < CRITICAL_NS ? SEVERITY_WARNING : SEVERITY_CRITICAL,
            .process = name ? g_string_chunk_insert_const(context->strings, name) : NULL,
            .lost_ns = queue->full_ns,
            .count = queue->full_readings,
            .thread = queue->thread,
            .time_ns = queue->worst_start_ns,
            .longest_ns = queue->worst_ns,
        });
}

/* A socket that several processes hold makes one finding, for the one that saw most of it. */
static void examine_queues(const FindingKind *kind, const FindingContext *context)
{
    const GPtrArray *all = context->summary->resources.series;
    g_autoptr(GHashTable) by_socket = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < all->len; i++) {
        Series *series = all->pdata[i];
        const Series *rival = g_hash_table_lookup(by_socket, series->topic);
        if (series->full_readings && (!rival || series->full_ns > rival->full_ns))
            g_hash_table_insert(by_socket, (void *)series->topic, series);
    }
    for (guint i = 0; i < all->len; i++) {
        const Series *series = all->pdata[i];
        if (g_hash_table_lookup(by_socket, series->topic) == series)
            judge(kind, context, series);
    }
}

const FindingKind accept_queue_full_kind = {.name = "accept_queue_full", .examine = examine_queues};
