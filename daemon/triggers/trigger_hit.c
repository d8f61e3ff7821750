#include "daemon/triggers/trigger_hit.h"

#include "lib/base/clock.h"
#include "lib/config/session_options.h"
#include "lib/config/trigger_rule.h"

#include <inttypes.h>

void trigger_hit_clear(TriggerHit *hit)
{
    g_clear_pointer(&hit->session, g_free);
    g_clear_pointer(&hit->rule, g_free);
    g_clear_pointer(&hit->reason, g_free);
}

char *trigger_hit_format_time(const TriggerHit *hit, const char *format)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(hit->wall_ns / (int64_t)NS_PER_S);
    return g_date_time_format(time, format);
}

json_t *trigger_hit_json(const TriggerHit *hit)
{
    g_autofree char *second = trigger_hit_format_time(hit, "%Y-%m-%dT%H:%M:%S");
    g_autofree char *time =
        g_strdup_printf("%s.%09" PRIu64 "Z", second, (uint64_t)hit->wall_ns % NS_PER_S);
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:s, s:I, s:I}",
                     "session", hit->session,
                     "rule", hit->rule,
                     "reason", hit->reason,
                     "pid", (json_int_t)hit->pid,
                     "tid", (json_int_t)hit->tid,
                     "time_ns", (json_int_t)hit->time_ns,
                     "time", time,
                     "duration_ns", (json_int_t)hit->duration_ns,
                     "owner", (json_int_t)hit->owner);
    /* clang-format on */
}

/* GDateTime keeps only microseconds, so the fraction is read apart. */
static bool parse_time(const char *text, int64_t *wall_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    const char *point = strchr(text, '.');
    return time && point && g_date_time_to_unix(time) >= 0 &&
           !__builtin_mul_overflow(g_date_time_to_unix(time), (int64_t)NS_PER_S, wall_ns) &&
           !__builtin_add_overflow(*wall_ns, g_ascii_strtoull(point + 1, NULL, 10) % NS_PER_S,
                                   wall_ns);
}

bool trigger_hit_parse(const json_t *object, TriggerHit *hit)
{
    const char *session, *rule, *reason, *time;
    json_int_t pid, tid, time_ns, duration_ns, owner;
    int64_t wall_ns;
    if (json_unpack((json_t *)object, "{s:s, s:s, s:s, s:I, s:I, s:I, s:s, s:I, s:I}", "session",
                    &session, "rule", &rule, "reason", &reason, "pid", &pid, "tid", &tid, "time_ns",
                    &time_ns, "time", &time, "duration_ns", &duration_ns, "owner", &owner) < 0 ||
        !session_name_is_valid(session) || !trigger_rule_parse(rule, &(TriggerRule){0}, NULL) ||
        !parse_time(time, &wall_ns))
        return false;
    *hit = (TriggerHit){g_strdup(session), (uid_t)owner,  g_strdup(rule),
                        g_strdup(reason),  (uint32_t)pid, (uint32_t)tid,
                        time_ns,           wall_ns,       duration_ns};
    return true;
}
