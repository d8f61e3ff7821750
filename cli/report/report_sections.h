/* The sections of a report that have a file of their own, with both their text and their JSON. */
#pragma once

#include "cli/report/report_data.h"

bool report_has_unrecorded_time(const Report *report);
void report_print_caveats(const Report *report);
void report_set_caveats(const Report *report, json_t *root);

void report_print_findings(const Report *report);

void report_print_marks(const Report *report);
void report_print_counters(const Report *report);
void report_set_counters(const Report *report, json_t *root); /* sets the marks too */

void report_print_turns(const Report *report);
json_t *report_turns_json(const Report *report);

void report_print_spans(const Report *report);

/* An object with the members "spans", "polls", "wake_to_poll" and "probes". */
json_t *report_spans_json(const Report *report);

void report_print_sampling(const Report *report);

/* Each is null if the trace has no such samples. */
json_t *report_perf_event_json(const Report *report);
json_t *report_memory_json(const Report *report);
