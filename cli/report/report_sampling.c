/* The sections of a report on what --event and --memory sampled. */
#include "cli/analysis/stack_names.h"
#include "cli/report/report_sections.h"
#include "cli/report/stack_text.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static uint64_t sum_of(const GPtrArray *totals)
{
    uint64_t sum = 0;
    for (guint i = 0; i < totals->len; i++)
        sum += ((const StackTotal *)totals->pdata[i])->amount;
    return sum;
}

static void print_totals(const GPtrArray *totals, unsigned limit, bool is_bytes)
{
    double all = (double)MAX(sum_of(totals), 1);
    for (guint i = 0; i < MIN(totals->len, limit); i++) {
        const StackTotal *total = totals->pdata[i];
        output_line("  %.1f%%, about %s from %s sample%s, in %s%s",
                    100.0 * (double)total->amount / all,
                    is_bytes ? size_text(total->amount).text : count_text(total->amount).text,
                    count_text(total->count).text, total->count == 1 ? "" : "s",
                    thread_name(total->thread), total->has_other_threads ? " and others" : "");
        print_stack(total->stack);
    }
}

void report_print_sampling(const Report *report)
{
    const Summary *summary = report->summary;
    if (summary->perf_event) {
        const GPtrArray *totals = stack_totals_sorted(summary->perf_totals);
        g_autofree char *name = text_printable(summary->perf_event->name);
        output_heading("About %s %s; top stacks, leaf first", count_text(sum_of(totals)).text,
                       name);
        print_totals(totals, report->top_stacks, false);
    }

    MemoryUse *memory = summary->memory;
    if (memory_use_is_of_heap(memory))
        output_heading("Heap: about %s allocated, of which %s was not freed; top stacks of that, "
                       "leaf first",
                       size_text(memory->allocated_bytes).text,
                       size_text(memory->allocated_bytes - memory->freed_bytes).text);
    else if (memory->grown_bytes)
        output_heading("Resident memory: about %s gained; top stacks, leaf first",
                       size_text(memory->grown_bytes).text);
    print_totals(memory_use_sorted(memory), report->top_stacks, true);
    uint64_t doubtful_bytes = memory_use_doubtful_bytes(memory);
    if (doubtful_bytes)
        output_line("  %s of that may have been freed unseen, in a gap or while probes were shed.",
                    size_text(doubtful_bytes).text);
}

static json_t *totals_json(const GPtrArray *totals, unsigned limit, const char *field)
{
    json_t *array = json_array();
    for (guint i = 0; i < MIN(totals->len, limit); i++) {
        const StackTotal *total = totals->pdata[i];
        json_array_append_new(array, json_pack("{s:I, s:I, s:o}", field, (json_int_t)total->amount,
                                               "samples", (json_int_t)total->count, "stack",
                                               stack_json(total->stack)));
    }
    return array;
}

json_t *report_perf_event_json(const Report *report)
{
    const Summary *summary = report->summary;
    if (!summary->perf_event)
        return json_null();
    const GPtrArray *totals = stack_totals_sorted(summary->perf_totals);
    return json_pack("{s:o, s:I, s:o}", "name", text_json(summary->perf_event->name), "count",
                     (json_int_t)sum_of(totals), "top",
                     totals_json(totals, report->top_stacks, "count"));
}

json_t *report_memory_json(const Report *report)
{
    MemoryUse *memory = report->summary->memory;
    bool is_heap = memory_use_is_of_heap(memory);
    if (!is_heap && !memory->grown_bytes)
        return json_null();
    const GPtrArray *totals = memory_use_sorted(memory);
    json_t *object = json_pack("{s:s, s:I, s:o}", "source", is_heap ? "heap" : "faults", "bytes",
                               (json_int_t)sum_of(totals), "top",
                               totals_json(totals, report->top_stacks, "bytes"));
    if (is_heap)
        json_object_update_new(
            object, json_pack("{s:I, s:I}", "allocated_bytes", (json_int_t)memory->allocated_bytes,
                              "doubtful_bytes", (json_int_t)memory_use_doubtful_bytes(memory)));
    return object;
}
