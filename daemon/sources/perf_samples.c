#include "daemon/sources/perf_samples.h"

#include "daemon/kernel/sampler.h"

typedef struct Sampled {
    SamplerOptions options;
    Sampler *sampler;
    const TraceTopic *topic;
} Sampled;

struct PerfSamples {
    Translator *translator;
    GHashTable *by_subscription;
    uint64_t last_cookie;
};

static void sampled_free(void *data)
{
    Sampled *sampled = data;
    sampler_free(sampled->sampler);
    trace_unref(sampled->topic);
    g_free(sampled);
}

PerfSamples *perf_samples_new(Translator *translator)
{
    PerfSamples *samples = g_new(PerfSamples, 1);
    *samples = (PerfSamples){translator, g_hash_table_new_full(NULL, NULL, NULL, sampled_free)};
    return samples;
}

void perf_samples_free(PerfSamples *samples)
{
    if (!samples)
        return;
    g_hash_table_unref(samples->by_subscription);
    g_free(samples);
}

static gboolean is_unwanted(void *subscription, G_GNUC_UNUSED void *sampled, void *subscriptions)
{
    return !g_ptr_array_find(subscriptions, subscription, NULL) ||
           !(subscription_sources(subscription) & TARGET_PERF_SAMPLES);
}

static bool start(PerfSamples *samples, Subscription *subscription, const Sampled *old,
                  GError **error)
{
    const SessionOptions *asked = subscription->options;
    SamplerOptions options = {asked->event, asked->freq, asked->period,
                              old ? old->options.cookie : ++samples->last_cookie};
    Sampler *sampler = sampler_start(samples->translator->targets->programs, &options, error);
    if (!sampler)
        return false;
    Sampled sampled = {options, sampler, trace_topic_intern(&(TraceTopic){.name = asked->event})};
    g_hash_table_insert(samples->by_subscription, subscription,
                        g_memdup2(&sampled, sizeof sampled));
    return true;
}

bool perf_samples_update(PerfSamples *samples, bool afresh, GError **error)
{
    GPtrArray *subscriptions = samples->translator->targets->subscriptions;
    g_hash_table_foreach_remove(samples->by_subscription, is_unwanted, subscriptions);
    for (guint i = 0; i < subscriptions->len; i++) {
        Subscription *subscription = subscriptions->pdata[i];
        const Sampled *old = g_hash_table_lookup(samples->by_subscription, subscription);
        bool is_current = old && !afresh && old->options.freq == subscription->options->freq;
        if ((subscription_sources(subscription) & TARGET_PERF_SAMPLES) && !is_current &&
            !start(samples, subscription, old, error))
            return false;
    }
    return true;
}

void perf_samples_translate(PerfSamples *samples, const struct weighted_record *record)
{
    TraceEvent event;
    const Thread *thread =
        translate_weighted(samples->translator, record, EVENT_PERF_SAMPLE, &event);
    for (unsigned i = 0; thread && i < thread->view_count; i++) {
        const View *view = &thread->views[i];
        const Sampled *sampled = g_hash_table_lookup(samples->by_subscription, view->subscription);
        if (sampled && sampled->options.cookie == record->cookie) {
            event.topic = sampled->topic;
            view_deliver_sample(view, &event);
        }
    }
}
