/* Spans, Tokio's polls and USDT probes: what they probe, and the events of their hits. */

#include "daemon/sources/source.h"
#include "daemon/sources/uprobes/calls.h"
#include "daemon/sources/uprobes/uprobes.h"
#include "lib/events/topic.h"

#include <inttypes.h>

typedef struct ProbeEvents {
    SourceContext *context;
    Calls *calls;
} ProbeEvents;

static void *start(SourceContext *context)
{
    return g_memdup2(&(ProbeEvents){context, calls_new()}, sizeof(ProbeEvents));
}

static void stop(void *state)
{
    ProbeEvents *events = state;
    calls_free(events->calls);
    g_free(events);
}

static void subscribe(void *state, Subscription *subscription)
{
    const ProbeEvents *events = state;
    const SessionOptions *options = subscription->options;
    const char *call = "trap_on_call";
    ProbeRequest request = {
        .subscription = subscription,
        .programs = {[SITE_ENTRY] = call,
                     [SITE_RETURN] = call,
                     [SITE_TAIL_CALL] = call,
                     [SITE_HANDOVER] = call,
                     [SITE_WAKE] = "trap_on_task_wake",
                     [SITE_USDT] = "trap_on_usdt"},
    };
    const struct {
        const char *option;
        SiteSearch search;
        char *const *patterns;
    } searches[] = {
        {"--span", SEARCH_CALLS, options->spans},
        {"--usdt", SEARCH_USDT, options->usdts},
        {"--tokio-polls", SEARCH_TOKIO, options->tokio_polls ? (char *[]){"", NULL} : NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(searches); i++) {
        for (char *const *pattern = searches[i].patterns; pattern && *pattern; pattern++) {
            request.option = searches[i].option;
            request.search = searches[i].search;
            request.pattern = *pattern;
            uprobes_add(events->context->uprobes, &request);
        }
    }
}

/* Starts the event of a hit. False if no subscription is waiting for it. */
static bool identify(const ProbeEvents *events, const struct record_header *header, uint64_t cookie,
                     ProbeHit *hit, TraceEvent *event)
{

    const Thread *thread = thread_table_find(events->context->threads, header->tid);
    if (!thread || !uprobes_identify(events->context->uprobes, cookie, thread->process->pid, hit))
        return false;
    Subscription *subscription = hit->request->subscription;
    events->context->counters->events++;
    subscription->work++;
    hit->usage->work++;
    *event = (TraceEvent){.time_ns = header->time_ns,
                          .cpu = header->cpu,
                          .thread = thread_seen_by(thread, subscription)};
    return event->thread && !subscription->paused;
}

static void deliver(const ProbeHit *hit, const TraceEvent *event)
{
    const Subscription *subscription = hit->request->subscription;
    subscription->deliver(subscription->context, event);
}

static void end_call(const ProbeEvents *events, const ProbeHit *hit, const Call *leaving,
                     TraceEvent *event)
{
    Call entry;
    if (!calls_leave(events->calls, leaving, &entry))
        return;
    /* Among lost records may be the end of that call and the start of another. */
    if (entry.time_ns <= events->context->unbroken_since_ns || entry.tid != leaving->tid) {
        hit->usage->unpaired_calls++;
        return;
    }
    bool is_poll = hit->request->search == SEARCH_TOKIO;
    event->type = is_poll ? EVENT_POLL : EVENT_SPAN;
    event->value = is_poll ? entry.argument : 0;
    event->duration_ns = leaving->time_ns - entry.time_ns;
    event->topic = hit->topic;
    deliver(hit, event);
}

static void translate_call(void *state, const void *data)
{
    const ProbeEvents *events = state;
    const struct call_record *record = data;
    ProbeHit hit;
    TraceEvent event;
    if (!identify(events, &record->header, record->cookie, &hit, &event))
        return;
    Call call = {
        .function = (uint64_t)hit.attachment << 16 | hit.site->name,
        .sp = record->sp,
        .return_address = record->return_address,
        .time_ns = event.time_ns,
        .argument = record->argument,
        .tid = record->header.tid,
        .handovers = hit.site->handovers,
    };
    if (hit.site->role == SITE_ENTRY) {
        hit.usage->unpaired_calls += calls_enter(events->calls, &call);
    } else if (hit.site->role == SITE_WAKE) {
        event.type = EVENT_TASK_WAKE;
        event.value = record->argument;
        deliver(&hit, &event);
    } else {
        if (call.handovers)
            hit.usage->unpaired_calls += calls_hand_over(events->calls, &call);
        if (hit.site->role != SITE_HANDOVER)
            end_call(events, &hit, &call, &event);
    }
}

/* JSON's readers take no integer past 63 bits, so such a one is a string. */
static json_t *argument_json(const struct probe_argument *place, uint64_t bits)
{
    if (place->size < 1 || place->size > sizeof bits)
        return json_null();
    if (place->is_float) {
        union {
            uint64_t bits;
            float single;
            double whole;
        } number = {bits};
        return json_real(place->size == sizeof(float) ? number.single : number.whole)
                   ?: json_null();
    }
    unsigned unused = 64 - 8 * place->size;
    if (place->is_signed)
        return json_integer((int64_t)(bits << unused) >> unused);
    bits = bits << unused >> unused;
    return bits > INT64_MAX ? json_sprintf("%" PRIu64, bits) : json_integer((json_int_t)bits);
}

static void translate_usdt(void *state, const void *data)
{
    const ProbeEvents *events = state;
    const struct usdt_record *record = data;
    ProbeHit hit;
    TraceEvent event;
    if (!identify(events, &record->header, record->cookie, &hit, &event))
        return;
    json_t *arguments = json_array();
    for (unsigned i = 0; i < hit.site->argument_count; i++)
        json_array_append_new(arguments, record->were_read[i]
                                             ? argument_json(&hit.arguments[i], record->values[i])
                                             : json_null());
    event.type = EVENT_PROBE;
    event.topic = trace_topic_new(hit.topic->name, arguments);
    deliver(&hit, &event);
    trace_unref(event.topic);
}

static bool is_asked(const SessionOptions *options)
{
    return options->spans || options->usdts || options->tokio_polls;
}

const Source probe_source = {
    .option = "--span, --usdt and --tokio-polls",
    .is_asked = is_asked,
    .programs = {"trap_"},
    .target_flag = TARGET_PROBES,
    .records = {{RECORD_CALL, {RECORD_OF(struct call_record)}, translate_call},
                {RECORD_USDT, {RECORD_OF(struct usdt_record)}, translate_usdt}},
    .start = start,
    .stop = stop,
    .subscribe = subscribe,
};
