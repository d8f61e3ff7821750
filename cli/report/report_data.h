/* What a report is made from, and the figures that its text and its JSON share. */
#pragma once

#include "cli/findings/findings.h"
#include "cli/selection/selection.h"
#include "cli/terminal/table.h"

#include <jansson.h>

typedef struct Report {
    const TraceReader *reader;
    Summary *summary;
    const Findings *findings;
    DigestedTime digested;
    unsigned top_stacks;   /* text also shows this many findings */
    unsigned top_threads;  /* in text; JSON has every thread */
    unsigned top_problems; /* in text; JSON has every stack problem */
    const TimeSpan *asked; /* or NULL, if it is the window */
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

/* The origin of the last segment that reaches into the window. */
const TraceOrigin *report_origin(const Report *report);

/* How many CPUs the threads kept busy, on average over the window. */
double report_cpus_used(const Report *report);

json_t *delays_json(const Histogram *delays);
void add_percentile_cells(Table *table, const Histogram *durations);
