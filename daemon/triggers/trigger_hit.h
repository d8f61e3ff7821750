/* Why a snapshot is saved. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct TriggerHit {
    char *session;
    uid_t owner;
    char *rule;
    char *reason; /* printable */
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    int64_t wall_ns;
    uint64_t duration_ns;
} TriggerHit;

void trigger_hit_clear(TriggerHit *hit);

/* The start of the wait in UTC, to the second, by a format of g_date_time_format(). */
char *trigger_hit_format_time(const TriggerHit *hit, const char *format);

/* The fields that docs/protocol.md gives for a snapshot, less those of its file. */
json_t *trigger_hit_json(const TriggerHit *hit);

/* The reverse. It refuses a session or a rule that could not be part of a file's name. */
bool trigger_hit_parse(const json_t *object, TriggerHit *hit);
