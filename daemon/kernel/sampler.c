#include "daemon/kernel/sampler.h"

#include "daemon/kernel/perf_event.h"
#include "lib/base/fd.h"
#include "lib/config/perf_events.h"

#include <bpf/libbpf.h>
#include <inttypes.h>

struct Sampler {
    unsigned count;
    struct bpf_link *links[];
};

static bool explain_refusal(const SamplerOptions *options, unsigned cpu, GError **error)
{
    if (errno == ENOENT || errno == EOPNOTSUPP)
        return fail(error, ERROR_UNSUPPORTED,
                    "this machine has no counter that can sample %s, as is usual in a virtual one; "
                    "software events such as page-faults work anywhere",
                    options->event);
    if (errno == EINVAL && !options->period)
        return fail(error, ERROR_LIMIT,
                    "the kernel refuses to sample %s at %" PRIu64 " Hz; lower --freq, or raise the "
                    "sysctl kernel.perf_event_max_sample_rate",
                    options->event, options->freq);
    return fail_errno(error, "cannot open the perf event %s on CPU %u", options->event, cpu);
}

static bool sample_cpu(Sampler *sampler, Programs *programs, unsigned cpu,
                       const SamplerOptions *options, GError **error)
{
    PerfEvent event;
    if (!perf_event_parse(options->event, &event, error))
        return false;
    struct perf_event_attr attributes = perf_cpu_clock();
    attributes.type = event.type;
    attributes.config = event.config;
    attributes.freq = !options->period;
    attributes.sample_period = options->period ?: options->freq;
    AUTO_FD int fd = perf_event_open(&attributes, -1, (int)cpu);
    if (fd < 0)
        return errno == ENODEV /* offline */ || explain_refusal(options, cpu, error);

    struct bpf_link *link = programs_attach_sampler(programs, fd, options->cookie, error);
    if (!link)
        return false;
    g_steal_fd(&fd);
    sampler->links[sampler->count++] = link;
    return true;
}

Sampler *sampler_start(Programs *programs, const SamplerOptions *options, GError **error)
{
    unsigned cpu_count = programs_cpu_count(programs);
    g_autoptr(Sampler) sampler = g_malloc0(sizeof *sampler + cpu_count * sizeof *sampler->links);
    for (unsigned cpu = 0; (options->freq || options->period) && cpu < cpu_count; cpu++)
        if (!sample_cpu(sampler, programs, cpu, options, error))
            return NULL;
    return g_steal_pointer(&sampler);
}

void sampler_free(Sampler *sampler)
{
    for (unsigned i = 0; sampler && i < sampler->count; i++)
        bpf_link__destroy(sampler->links[i]);
    g_free(sampler);
}
