/* Runs a program from a perf event of every CPU that is online now. */
#pragma once

#include "daemon/kernel/programs.h"

typedef struct Sampler Sampler;

typedef struct SamplerOptions {
    const char *event;
    uint64_t freq;
    uint64_t period; /* if not 0, in place of freq. With neither, nothing is sampled. */
    uint64_t cookie;
} SamplerOptions;

/* For any event but the clock, SOURCE_PERF must be loaded. */
Sampler *sampler_start(Programs *programs, const SamplerOptions *options, GError **error);
void sampler_free(Sampler *sampler);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)
