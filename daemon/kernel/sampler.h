/* Runs a program from a perf event of every CPU that is online now. */
#pragma once

#include "daemon/kernel/kernel.h"

#include <bpf/libbpf.h>

/* Returns the links. Freeing the array stops the sampling. */
GPtrArray *sampler_start(const struct bpf_program *program, unsigned cpu_count,
                         const SamplerOptions *options, GError **error);
