/* Samples of a perf event that is no clock. Each subscription has perf events of its own. */

#include "daemon/sources/source.h"

typedef struct Sampled {
    SamplerOptions options;
    GPtrArray *sampler;
    const TraceTopic *topic;
} Sampled;

typedef struct PerfSamples {
    SourceContext *context;
    GHashTable *by_subscription; /* of Sampled */
    uint64_t last_cookie;
} PerfSamples;

static void sampled_free(void *data)
{
    Sampled *sampled = data;
    g_ptr_array_unref(sampled->sampler);
    trace_unref(sampled->topic);
    g_free(sampled);
}

static void *start(SourceContext *context)
{
    PerfSamples *samples = g_new(PerfSamples, 1);
    *samples = (PerfSamples){context, g_hash_table_new_full(NULL, NULL, NULL, sampled_free)};
    return samples;
}

static void stop(void *state)
{
    PerfSamples *samples = state;
    g_hash_table_unref(samples->by_subscription);
    g_free(samples);
}

static gboolean is_unwanted(void *subscription, G_GNUC_UNUSED void *sampled, void *subscriptions)
{
    return !g_ptr_array_find(subscriptions, subscription, NULL) ||
           !(((const Subscription *)subscription)->source_flags & TARGET_PERF_SAMPLES);
}

static bool open_events(PerfSamples *samples, Subscription *subscription, const Sampled *old,
                        GError **error)
{
    const SessionOptions *asked = subscription->options;
    Kernel *kernel = samples->context->kernel;
    SamplerOptions options = {"perf_on_overflow", asked->event, asked->freq, asked->period,
                              old ? old->options.cookie : ++samples->last_cookie};
    GPtrArray *sampler = kernel->ops->start_sampler(kernel, &options, error);
    if (!sampler)
        return false;
    Sampled sampled = {options, sampler, trace_topic_intern(&(TraceTopic){.name = asked->event})};
    g_hash_table_insert(samples->by_subscription, subscription,
                        g_memdup2(&sampled, sizeof sampled));
    return true;
}

static bool update(void *state, bool cpus_changed, GError **error)
{
    PerfSamples *samples = state;
    const GPtrArray *subscriptions = samples->context->subscriptions;
    g_hash_table_foreach_remove(samples->by_subscription, is_unwanted, (void *)subscriptions);
    for (guint i = 0; i < subscriptions->len; i++) {
        Subscription *subscription = subscriptions->pdata[i];
        const Sampled *old = g_hash_table_lookup(samples->by_subscription, subscription);
        bool is_current = old && !cpus_changed && old->options.freq == subscription->options->freq;
        if ((subscription->source_flags & TARGET_PERF_SAMPLES) && !is_current &&
            !open_events(samples, subscription, old, error))
            return false;
    }
    return true;
}

static void translate(void *state, const void *data)
{
    const PerfSamples *samples = state;
    const struct weighted_record *record = data;
    TraceEvent event;
    const Thread *thread =
        source_weighted_event(samples->context, record, EVENT_PERF_SAMPLE, &event);
    for (unsigned i = 0; thread && i < thread->session_count; i++) {
        const SessionThread *seen = &thread->sessions[i];
        const Sampled *sampled = g_hash_table_lookup(samples->by_subscription, seen->subscription);
        if (sampled && sampled->options.cookie == record->cookie) {
            event.topic = sampled->topic;
            source_deliver_sample(seen, &event);
        }
    }
}

static bool is_asked(const SessionOptions *options)
{
    return options->has_own_event;
}

static bool wants(const Subscription *subscription)
{
    return !subscription->paused && !subscription->has_all_samples;
}

const Source perf_sample_source = {
    .option = "--event",
    .is_asked = is_asked,
    .root_only = ", which watches the whole machine",
    .programs = {"perf_", .takes_stacks = true},
    .target_flag = TARGET_PERF_SAMPLES,
    .wants = wants,
    .records = {{RECORD_PERF_SAMPLE, {RECORD_OF(struct weighted_record)}, translate}},
    .start = start,
    .stop = stop,
    .update = update,
};
