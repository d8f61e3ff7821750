/* A profile for pprof, with a sample for each thread, state and stack. */
#include "cli/analysis/stack_names.h"
#include "cli/export/exporter.h"
#include "cli/export/overview.h"
#include "cli/export/pprof_writer.h"
#include "cli/selection/times.h"
#include "lib/base/units.h"

#include <inttypes.h>

#define MAX_COMMENTED_GAPS 10

/* Takes over both strings. */
static void add_label(GPtrArray *labels, char *key, char *value)
{
    g_ptr_array_add(labels, key);
    g_ptr_array_add(labels, value);
}

/* Ids are text, because pprof takes numbers for quantities and scales them. */
static GPtrArray *labels_of(const StackTotal *total)
{
    const TraceProcess *process = total->thread->process;
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    add_label(labels, g_strdup("thread"), g_strdup(total->thread->name));
    add_label(labels, g_strdup("tid"), g_strdup_printf("%u", total->thread->tid));
    add_label(labels, g_strdup("process"), g_strdup(process->name));
    add_label(labels, g_strdup("pid"), g_strdup_printf("%u", process->pid));
    if (total->state != TOTAL_BY_STACK)
        add_label(labels, g_strdup("state"), g_strdup(thread_state_name(total->state)));

    g_auto(GStrv) lines = g_strsplit(process->labels ? process->labels : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *equals = strchr(*line, '=');
        if (equals)
            add_label(labels, g_strdup_printf("label.%.*s", (int)(equals - *line), *line),
                      g_strdup(equals + 1));
    }
    g_ptr_array_add(labels, NULL);
    return labels;
}

static void add_total(PprofWriter *writer, const StackTotal *total)
{
    g_autoptr(GPtrArray) labels = labels_of(total);
    g_autofree char *state = g_strdup_printf("[%s]", thread_state_name(total->state));
    const char *names[] = {state, NULL};
    bool wants_stack =
        total->stack || thread_state_is_wait(total->state) || total->state == TOTAL_BY_STACK;
    pprof_writer_add(writer, &(PprofSample){
                                 .stack = total->stack,
                                 .names = wants_stack ? NULL : names,
                                 .samples = total->count,
                                 .amount = total->amount,
                                 .labels = (const char *const *)labels->pdata,
                             });
}

static void comment_on_gaps(PprofWriter *writer, const ReaderClock *clock, const IncidentList *gaps)
{
    uint64_t listed = MIN(gaps->listed->len, MAX_COMMENTED_GAPS);
    for (guint i = 0; i < listed; i++) {
        const TraceEvent *gap = incident_at(gaps, i);
        pprof_writer_comment(writer, "Gap of %s at %s: %s", duration_text(gap->duration_ns).text,
                             utc_text(clock, gap->time_ns).text, incident_gap_reason(gap));
    }
    if (incident_count(gaps) > listed)
        pprof_writer_comment(writer, "%" PRIu64 " more gaps", incident_count(gaps) - listed);
}

static void comment_on_quality(PprofWriter *writer, const Selection *selection,
                               const Summary *summary)
{
    const ReaderClock *clock = &selection->reader->clock;
    g_autofree char *losses = summary_loss_message(summary);
    if (losses)
        pprof_writer_comment(writer, "%s", losses);
    comment_on_gaps(writer, clock, overview_gaps(summary));
    if (summary_all_stacks(summary).shed)
        pprof_writer_comment(writer, "Stacks were shed, so waits by stack are estimates");
    if (selection->digested.count) {
        g_autofree char *span = digested_time_text(clock, &selection->digested);
        pprof_writer_comment(writer, "From digests, which have no addresses or lines: %s", span);
    }
}

static bool write_pprof(Export *export, GError **error)
{
    Selection *selection = export->selection;
    g_autoptr(Profile) profile = profile_new_exact(export->kind);
    TraceConsumer consumer = profile_consumer(profile);
    g_autoptr(Summary) summary = overview_take(selection, &consumer);

    FILE *stream = export_open(export, error);
    if (!stream)
        return false;
    g_autoptr(PprofWriter) writer = pprof_writer_new(stream, export->kind);
    if (profile_perf_event(profile))
        pprof_writer_count_event(writer, profile_perf_event(profile));
    const GPtrArray *totals = export_finish_profile(profile, export->kind);
    for (guint i = 0; i < totals->len && !ferror(stream); i++)
        add_total(writer, totals->pdata[i]);
    comment_on_quality(writer, selection, summary);

    TraceWindow window = selection->window;
    pprof_writer_finish(writer, reader_clock_wall_ns(&selection->reader->clock, window.since_ns),
                        window.until_ns - window.since_ns);
    return true;
}

const Exporter pprof_exporter = {
    .name = "pprof",
    .endings = {".pprof", ".pb.gz", ".prof"},
    .is_profile = true,
    .write = write_pprof,
};
