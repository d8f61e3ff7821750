#include "lib/config/trigger_rule.h"

#include "lib/base/text.h"
#include "lib/base/units.h"

static const struct {
    const char *name;
    bool has_threshold;
} kinds[TRIGGER_KIND_COUNT] = {
    [TRIGGER_STALL] = {"stall", true},     [TRIGGER_RUNNABLE] = {"runnable", true},
    [TRIGGER_BLOCKED] = {"blocked", true}, [TRIGGER_CRASH] = {"crash", false},
    [TRIGGER_OOM] = {"oom", false},        [TRIGGER_SPAN] = {"span", true},
    [TRIGGER_POLL] = {"poll", true},
};

char *trigger_rule_normalise(const char *text)
{
    GString *plain = g_string_new(NULL);
    for (; *text; text++)
        if (!g_ascii_isspace(*text))
            g_string_append_c(plain, g_ascii_tolower(*text));
    return g_string_free(plain, false);
}

bool trigger_rule_parse(const char *text, TriggerRule *rule, GError **error)
{
    g_autofree char *name = trigger_rule_normalise(text);
    char *threshold = strchr(name, '>');
    if (threshold)
        *threshold++ = '\0';

    TriggerRule result = {0};
    while (result.kind < TRIGGER_KIND_COUNT && !g_str_equal(kinds[result.kind].name, name))
        result.kind++;
    if (result.kind == TRIGGER_KIND_COUNT) {
        g_autofree char *printable = text_printable(text);
        return fail(error, ERROR_USAGE,
                    "'%s' is not a trigger rule; use stall>D, runnable>D, blocked>D, span>D, "
                    "poll>D, crash or oom",
                    printable);
    }
    if (threshold && !kinds[result.kind].has_threshold)
        return fail(error, ERROR_USAGE, "the rule %s takes no duration", name);
    if (!threshold && kinds[result.kind].has_threshold)
        return fail(error, ERROR_USAGE,
                    "the rule %s needs a duration, as in '%s>100ms'; a shell needs the quotes",
                    name, name);
    if (threshold && !duration_parse(threshold, &result.threshold_ns, error))
        return false;
    *rule = result;
    return true;
}
