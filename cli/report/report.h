/* The two forms of a report. */
#pragma once

#include "cli/findings/findings.h"
#include "cli/selection/selection.h"

#include <jansson.h>

typedef struct Report {
    const TraceReader *reader;
    Summary *summary;
    const Findings *findings;
    DigestedTime digested;
    unsigned top_stacks;   /* and, in text, findings */
    unsigned top_threads;  /* in text; JSON has them all */
    unsigned top_problems; /* likewise */
} Report;

typedef struct Percentile {
    const char *name;
    const char *field;
    unsigned thousandths;
} Percentile;

#define REPORT_PERCENTILES 5

extern const Percentile report_percentiles[REPORT_PERCENTILES];

/* Replays a selection, and finishes its findings and their summary. */
Findings *selection_findings(Selection *selection);

/* Of the last segment that reaches into the window. */
const TraceOrigin *report_origin(const Report *report);

/* How many CPUs the threads kept busy, on average over the window. */
double report_cpus_used(const Report *report);

json_t *delays_json(const Histogram *delays);

/* Each is null if the trace has no such samples. */
json_t *report_perf_event_json(const Report *report);
json_t *report_memory_json(const Report *report);

/* An object with the members "spans", "polls", "wake_to_poll" and "probes". */
json_t *report_spans_json(const Report *report);

void report_print_findings(const Report *report);
void report_print_spans(const Report *report);
void report_print_sampling(const Report *report);
void report_print_marks(const Report *report);
void report_print_counters(const Report *report);
void report_set_counters(const Report *report, json_t *root); /* and marks */
void report_print(const Report *report);
json_t *report_json(const Report *report);
