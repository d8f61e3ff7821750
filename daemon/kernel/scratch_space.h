/* The memory in which BPF copies a stack. It is large, so a CPU gets it only once it is online. */
#pragma once

#include "lib/base/error.h"

#include <bpf/libbpf.h>

/* Gives each of `indexes` that lacks it an array of its own in `map`, and adds up their `bytes`. */
bool scratch_space_add(const struct bpf_map *map, const GArray *indexes, uint64_t *bytes,
                       GError **error);
