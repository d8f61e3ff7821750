/* The interrupt handlers that wake targets. */

#include "daemon/sources/source.h"
#include "lib/events/topic.h"

/* The names are those of /proc/softirqs and /proc/interrupts. */
static const TraceTopic *name_handler(const struct interrupt_record *record)
{
    static const char *const softirqs[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                           "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    size_t number = (size_t)record->number;
    if (record->header.detail == CONTEXT_SOFTIRQ)
        return trace_topic_new(number < G_N_ELEMENTS(softirqs) ? softirqs[number] : "unknown",
                               NULL);
    if (record->number == INTERRUPT_TIMER)
        return trace_topic_new("local timer", NULL);
    if (record->number == INTERRUPT_CALL)
        return trace_topic_new("function call", NULL);
    return trace_topic_new(record->name, json_pack("{s:i}", "irq", record->number));
}

static void translate(void *state, const void *data)
{
    const SourceContext *context = state;
    const struct interrupt_record *record = data;
    const Thread *thread = thread_table_find(context->threads, record->header.tid);
    TraceEvent event = source_event(&record->header, EVENT_INTERRUPT);
    event.detail = record->header.detail;
    event.topic = name_handler(record);
    event.duration_ns = event.time_ns - MIN(record->start_ns, event.time_ns);
    context->counters->events++;
    for (unsigned i = 0; thread && i < thread->session_count; i++)
        if (thread->sessions[i].subscription->source_flags & TARGET_INTERRUPTS)
            source_deliver(&thread->sessions[i], &event);
    trace_unref(event.topic);
}

static bool is_asked(const SessionOptions *options)
{
    return options->interrupts;
}

const Source interrupt_source = {
    .option = "--interrupts",
    .is_asked = is_asked,
    .root_only = ", which watches the whole machine",
    .programs = {"interrupt_"},
    .target_flag = TARGET_INTERRUPTS,
    .wants = subscription_wants_timeline,
    .records = {{RECORD_INTERRUPT, {RECORD_OF(struct interrupt_record)}, translate}},
};
