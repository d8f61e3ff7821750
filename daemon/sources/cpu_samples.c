/* Samples of the CPU clock. All subscriptions share the clocks, which run at the highest rate. */

#include "daemon/sources/source.h"
#include "lib/base/clock.h"

typedef struct CpuSamples {
    SourceContext *context;
    GPtrArray *sampler; /* NULL until the first update */
    uint64_t freq;
} CpuSamples;

static void *start(SourceContext *context)
{
    return g_memdup2(&(CpuSamples){context}, sizeof(CpuSamples));
}

static void stop(void *state)
{
    CpuSamples *samples = state;
    g_clear_pointer(&samples->sampler, g_ptr_array_unref);
    g_free(samples);
}

static uint64_t wanted_freq(const Subscription *subscription)
{
    const SessionOptions *options = subscription->options;
    bool is_off = subscription->paused || subscription->has_all_samples || options->has_own_event;
    return is_off ? 0 : options->freq;
}

static bool update(void *state, bool cpus_changed, GError **error)
{
    CpuSamples *samples = state;
    const GPtrArray *subscriptions = samples->context->subscriptions;
    uint64_t freq = 0;
    for (guint i = 0; i < subscriptions->len; i++)
        freq = MAX(freq, wanted_freq(subscriptions->pdata[i]));
    if (freq == samples->freq && !cpus_changed)
        return true;
    Kernel *kernel = samples->context->kernel;
    GPtrArray *sampler = kernel->ops->start_sampler(
        kernel, &(SamplerOptions){"on_sample", "cpu-clock", freq}, error);
    if (!sampler)
        return false;
    g_clear_pointer(&samples->sampler, g_ptr_array_unref);
    samples->sampler = sampler;
    samples->freq = freq;
    return true;
}

/* A subscription that wants fewer samples than the clocks give takes evenly spaced ones. */
static bool takes_sample(SessionThread *seen, uint64_t clock_freq)
{
    seen->sample_credit = seen->sample_credit % clock_freq + wanted_freq(seen->subscription);
    return seen->sample_credit >= clock_freq;
}

static void translate(void *state, const void *data)
{
    const CpuSamples *samples = state;
    const struct stack_record *record = data;
    SourceContext *context = samples->context;
    const Thread *thread = source_find_thread(context, record->header.tid);
    if (!thread || !samples->freq)
        return;
    context->counters->events++;
    context->counters->samples++;

    TraceEvent event = source_event(&record->header, EVENT_SAMPLE);
    event.stack = source_resolve(context, record->stacks, event.time_ns).whole;
    for (unsigned i = 0; i < thread->session_count; i++) {
        SessionThread *seen = &thread->sessions[i];
        seen->subscription->switches += record->unreported_switches;
        if (!takes_sample(seen, samples->freq))
            continue;
        event.value = NS_PER_S / seen->subscription->options->freq;
        source_deliver_sample(seen, &event);
    }
}

const Source cpu_sample_source = {
    .records =
        {{RECORD_SAMPLE, {RECORD_OF(struct stack_record)}, translate, .counts_if_late = true}},
    .start = start,
    .stop = stop,
    .update = update,
};
