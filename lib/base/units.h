/* Durations (`500us`, `1.5s`, `2h`) and sizes (`512K`, `1GiB`) as people type and read them. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

bool duration_parse(const char *text, uint64_t *duration_ns, GError **error);
bool size_parse(const char *text, uint64_t *bytes, GError **error);

/* Returned by value, so that a call can stand in a printf: `duration_text(wait_ns).text`. */
typedef struct UnitText {
    char text[24];
} UnitText;

UnitText duration_text(uint64_t duration_ns);
UnitText size_text(uint64_t bytes);
