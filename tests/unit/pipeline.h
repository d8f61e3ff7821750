/* The daemon's real capture on a simulated kernel, with one subscription that keeps its events. */
#pragma once

#include "daemon/capture.h"
#include "tests/unit/simulated_kernel.h"

typedef struct Pipeline {
    SimulatedKernel *kernel;
    Capture *capture;
    CaptureTotals totals;
    SessionOptions options;
    Subscription subscription;
    GArray *events; /* of TraceEvent, with references to their threads */
} Pipeline;

Pipeline *pipeline_new(unsigned cpu_count);
void pipeline_free(Pipeline *pipeline);

/* Makes a process with one thread, records it, and forgets the events so far. */
void pipeline_attach(Pipeline *pipeline, uint32_t pid, const char *name);

/* Runs the main loop until all that the kernel has sent, or been asked for, has been delivered. */
void pipeline_settle(Pipeline *pipeline);

/*
 * Settles, and takes the events out as lines of TYPE THREAD / OTHER VALUE, such as
 * "switch_in main[1] / idle[0]". A thread that is not recorded is followed by "?".
 */
char *pipeline_take_text(Pipeline *pipeline);

/* Ids are written as they are in that text: less SIMULATED_PID. */
#define ID(number) (SIMULATED_PID + (number))

#define ASSERT_EVENTS(pipeline, expected)                                                          \
    do {                                                                                           \
        g_autofree char *text = pipeline_take_text(pipeline);                                      \
        g_assert_cmpstr(text, ==, expected);                                                       \
    } while (0)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pipeline, pipeline_free)
