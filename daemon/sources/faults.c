/* Samples of the growth of resident memory. */

#include "daemon/sources/source.h"

static bool is_asked(const SessionOptions *options)
{
    return options->memory == MEMORY_FAULTS;
}

static void translate(void *context, const void *record)
{
    TraceEvent event;
    const Thread *thread = source_weighted_event(context, record, EVENT_FAULT, &event);
    for (unsigned i = 0; thread && i < thread->session_count; i++)
        if (thread->sessions[i].subscription->source_flags & TARGET_FAULTS)
            source_deliver_sample(&thread->sessions[i], &event);
}

const Source fault_source = {
    .option = "--memory=faults",
    .is_asked = is_asked,
    .programs = {"fault_", .takes_stacks = true},
    .target_flag = TARGET_FAULTS,
    .wants = subscription_wants_timeline,
    .records = {{RECORD_FAULT, {RECORD_OF(struct weighted_record)}, translate}},
};
