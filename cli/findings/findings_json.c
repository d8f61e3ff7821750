#include "cli/analysis/stack_names.h"
#include "cli/findings/findings.h"
#include "cli/selection/times.h"
#include "lib/base/text.h"

const char *severity_name(Severity severity)
{
    static const char *const names[] = {"info", "warning", "critical"};
    return names[severity];
}

static json_t *culprit_json(const Finding *finding)
{
    const TraceThread *culprit = finding->culprit;
    if (!culprit)
        return json_null();
    return json_pack("{s:I, s:I, s:o, s:o}", "pid", (json_int_t)culprit->process->pid, "tid",
                     (json_int_t)culprit->tid, "thread", text_json(culprit->name), "stack",
                     finding->culprit_stack ? stack_json(finding->culprit_stack) : json_array());
}

json_t *finding_json(const Finding *finding, const ReaderClock *clock)
{
    const TraceThread *thread = finding->thread;
    /* clang-format off */
    json_t *object = json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:o, s:o, s:b, s:o}",
        "kind", finding->kind,
        "severity", severity_name(finding->severity),
        "message", text_json(finding->message),
        "process", text_json(finding->process),
        "pool", text_json(finding->pool),
        "function", text_json(finding->function),
        "pid", thread ? json_integer(thread->process->pid) : json_null(),
        "tid", thread ? json_integer(thread->tid) : json_null(),
        "thread", text_json(thread ? thread->name : NULL),
        "duration_ns", (json_int_t)finding->lost_ns,
        "count", (json_int_t)finding->count,
        "longest_ns", (json_int_t)finding->longest_ns,
        "stack", finding->stack ? stack_json(finding->stack) : json_array(),
        "culprit", culprit_json(finding),
        "from_digests", finding->from_digests,
        "command", text_json(finding->command));
    /* clang-format on */
    json_set_time(object, "time_ns", "time", clock, finding->time_ns);
    return object;
}
