#include "daemon/kernel/sampler.h"

#include "daemon/kernel/perf_event.h"
#include "lib/base/fd.h"
#include "lib/config/perf_events.h"

#include <inttypes.h>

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

static bool sample_cpu(GPtrArray *links, const struct bpf_program *program, unsigned cpu,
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

    LIBBPF_OPTS(bpf_perf_event_opts, link_options, .bpf_cookie = options->cookie);
    struct bpf_link *link = bpf_program__attach_perf_event_opts(program, fd, &link_options);
    if (!link)
        return fail_errno(error, "cannot attach to a perf event");
    g_steal_fd(&fd); /* the link owns it */
    g_ptr_array_add(links, link);
    return true;
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

GPtrArray *sampler_start(const struct bpf_program *program, unsigned cpu_count,
                         const SamplerOptions *options, GError **error)
{
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(destroy_link);
    for (unsigned cpu = 0; (options->freq || options->period) && cpu < cpu_count; cpu++)
        if (!sample_cpu(links, program, cpu, options, error))
            return NULL;
    return g_steal_pointer(&links);
}
