#include "daemon/sources/interrupts.h"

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

void translate_interrupt(Translator *translator, const struct interrupt_record *record)
{
    const Thread *thread = roster_thread(translator->targets->roster, record->header.tid);
    uint64_t time_ns = translator->targets->time_ns;
    TraceEvent event = {
        .type = EVENT_INTERRUPT,
        .time_ns = time_ns,
        .cpu = record->header.cpu,
        .detail = record->header.detail,
        .topic = name_handler(record),
        .duration_ns = time_ns - MIN(record->start_ns, time_ns),
    };
    translator->counters->events++;
    for (unsigned i = 0; thread && i < thread->view_count; i++)
        if (subscription_sources(thread->views[i].subscription) & TARGET_INTERRUPTS)
            view_deliver(&thread->views[i], &event);
    trace_unref(event.topic);
}
