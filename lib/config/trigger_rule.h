/* A condition that saves a snapshot, such as `stall>100ms` or `crash`. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

typedef enum TriggerKind {
    TRIGGER_STALL,
    TRIGGER_RUNNABLE,
    TRIGGER_BLOCKED,
    TRIGGER_SPAN,
    TRIGGER_POLL,
    TRIGGER_CRASH,
    TRIGGER_OOM,
    TRIGGER_KIND_COUNT,
} TriggerKind;

typedef struct TriggerRule {
    TriggerKind kind;
    uint64_t threshold_ns;
} TriggerRule;

/* Letter case and spaces do not matter. */
bool trigger_rule_parse(const char *text, TriggerRule *rule, GError **error);

/* A copy in lower case and without spaces. */
char *trigger_rule_normalise(const char *text);
