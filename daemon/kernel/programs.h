/* The real Kernel: loads the BPF programs and their maps, and attaches them. */
#pragma once

#include "daemon/kernel/kernel.h"

typedef struct ProgramOptions {
    uint64_t ring_bytes; /* rounded down to a power of two */
    bool cross_check;
} ProgramOptions;

/*
 * Attaches nothing, and leaves out `groups`, a list that ends with NULL. The error says what the
 * kernel or the daemon's privileges lack.
 */
Kernel *programs_load(const ProgramOptions *options, const ProgramGroup *const *groups,
                      GError **error);
