/* Caps the memory of a process that is about to parse an untrusted file. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <sys/resource.h>

/*
 * `resource` is RLIMIT_DATA or RLIMIT_AS. The cap is on top of what is mapped already, which under
 * a sanitizer is terabytes. A lower hard limit stays.
 */
bool memory_limit_growth(int resource, uint64_t bytes, GError **error);
