/* What qualifies a whole report: time that was not recorded, or was stolen. In both forms. */
#include "cli/report/report_sections.h"
#include "cli/selection/times.h"
#include "cli/terminal/wrapping.h"

static Unrecorded find_unrecorded(const Report *report)
{
    const Summary *summary = report->summary;
    Unrecorded unrecorded =
        unrecorded_find(&summary->coverage, &summary->incidents, summary->window);
    if (report->asked)
        unrecorded_add_outside(&unrecorded, summary->window, *report->asked);
    return unrecorded;
}

bool report_has_unrecorded_time(const Report *report)
{
    g_auto(Unrecorded) unrecorded = find_unrecorded(report);
    return !unrecorded_is_empty(&unrecorded);
}

static Stolen find_stolen(const Report *report)
{
    const Steal *steal = &report->summary->steal;
    const GPtrArray *findings = findings_list(report->findings);
    Stolen stolen = steal_during(steal, report->summary->window);
    for (guint i = 0; i < findings->len && !stolen.stolen_ns; i++) {
        const Finding *finding = findings->pdata[i];
        if (finding->thread && finding->severity > SEVERITY_INFO)
            stolen = steal_around_stall(steal, finding->time_ns, finding->longest_ns);
    }
    return stolen;
}

void report_print_caveats(const Report *report)
{
    const ReaderClock *clock = &report->reader->clock;
    g_auto(Unrecorded) unrecorded = find_unrecorded(report);
    g_autoptr(GPtrArray) sentences = g_ptr_array_new_with_free_func(g_free);
    unrecorded_describe(&unrecorded, clock, "Not recorded", sentences);
    g_ptr_array_add(sentences, coverage_stackless_sentence(&report->summary->coverage));
    g_ptr_array_add(sentences,
                    stolen_sentence(&report->summary->steal, find_stolen(report), clock));
    for (guint i = 0; i < sentences->len; i++)
        if (sentences->pdata[i])
            print_sentence(sentences->pdata[i], 0);
}

void report_set_caveats(const Report *report, json_t *root)
{
    const ReaderClock *clock = &report->reader->clock;
    g_auto(Unrecorded) unrecorded = find_unrecorded(report);
    json_object_update_new(root, unrecorded_json(&unrecorded, &report->summary->coverage, clock));

    Stolen stolen = find_stolen(report);
    json_t *steal = json_null();
    if (stolen.stolen_ns) {
        steal = json_pack("{s:I, s:I}", "stolen_ns", (json_int_t)stolen.stolen_ns, "duration_ns",
                          (json_int_t)(stolen.between.until_ns - stolen.between.since_ns));
        json_set_time(steal, "start_ns", "time", clock, stolen.between.since_ns);
    }
    json_object_set_new(root, "steal", steal);
}
