/* Words a finding, and the command that digs further. */
#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/shell.h"
#include "lib/base/units.h"
#include "lib/stalls/user_code.h"

void finding_add(const FindingContext *context, const Finding *finding)
{
    trace_ref(finding->thread);
    trace_ref(finding->stack);
    trace_ref(finding->culprit);
    trace_ref(finding->culprit_stack);
    g_ptr_array_add(context->findings, g_memdup2(finding, sizeof(*finding)));
}

GString *finding_command(const FindingContext *context, const char *verb)
{
    const char *name = context->reader->name;
    g_autofree char *operand = g_strconcat(*name == '-' ? "./" : "", name, NULL);
    GString *command = g_string_new("dial9ctl");
    shell_append_word(command, verb);
    shell_append_word(command, operand);
    if (context->socket_path) {
        shell_append_word(command, "--socket");
        shell_append_word(command, context->socket_path);
    }
    return command;
}

void finding_append_time(const FindingContext *context, GString *command, const char *option,
                         uint64_t time_ns)
{
    shell_append_word(command, option);
    shell_append_word(command, utc_text(&context->reader->clock, time_ns).text);
}

static char *next_command(const FindingContext *context, const Evidence *evidence)
{
    const Finding *finding = &evidence->finding;
    GString *command = finding_command(context, evidence->worst_is_digested ? "report" : "why");
    if (finding->thread->tid)
        g_string_append_printf(command, " --tid %u", finding->thread->tid);
    if (evidence->worst_is_digested) {
        finding_append_time(context, command, "--since", finding->time_ns);
        finding_append_time(context, command, "--until", finding->time_ns + finding->longest_ns);
    } else {
        finding_append_time(context, command, "--at", finding->time_ns + finding->longest_ns / 2);
    }
    return g_string_free(command, false);
}

static Severity severity_of(const Evidence *evidence)
{
    const Thresholds *thresholds = &evidence->key.kind->thresholds;
    if (evidence->finding.longest_ns >= thresholds->critical_ns)
        return SEVERITY_CRITICAL;
    if (evidence->finding.longest_ns >= thresholds->warning_ns ||
        evidence->worst_second_ns >= thresholds->warning_second_ns)
        return SEVERITY_WARNING;
    return SEVERITY_INFO;
}

static GString *opening_words(const Evidence *evidence)
{
    const Finding *finding = &evidence->finding;
    GString *message = g_string_new(NULL);
    const FindingKind *kind = evidence->key.kind;
    WaitKind wait_kind = evidence->worst_stall.interval.wait_kind;
    g_string_printf(message, "%s[%u]%s %s%s", thread_name(finding->thread), finding->thread->tid,
                    evidence->has_other_threads ? " and others" : "",
                    kind->predicate ?: wait_kind_verb(wait_kind),
                    kind->predicate ? "" : wait_kinds[wait_kind].phrase);
    if (finding->function) {
        g_autofree char *function = abridged_name(finding->function);
        g_string_append_printf(message, " in %s", function);
    }
    const char *bound = evidence->worst_is_partial ? "at least " : "";
    if (finding->count > 1)
        g_string_append_printf(message, ": %s in %s %s, the longest %s%s",
                               duration_text(finding->lost_ns).text,
                               count_text(finding->count).text, kind->noun ?: "waits", bound,
                               duration_text(finding->longest_ns).text);
    else
        g_string_append_printf(message, " for %s%s", bound, duration_text(finding->lost_ns).text);
    return message;
}

void finding_from_evidence(const FindingContext *context, Evidence *evidence)
{
    Finding *finding = &evidence->finding;
    /* A digest may keep a stall and have had no room for its stack among the totals. */
    finding->lost_ns = MAX(finding->lost_ns, finding->longest_ns);
    finding->count = MAX(finding->count, 1);
    finding->from_digests |= evidence->worst_is_digested;
    if (finding->lost_ns < evidence->key.kind->thresholds.listed_ns)
        return;

    const Suspect *culprit = evidence_culprit(evidence);
    finding->culprit = culprit ? culprit->thread : NULL;
    finding->culprit_stack = culprit ? culprit->stack : NULL;
    finding->severity = severity_of(evidence);
    GString *message = opening_words(evidence);
    if (evidence->key.kind->elaborate)
        evidence->key.kind->elaborate(evidence, message);
    if (finding->function && is_blocking_job(finding->stack)) {
        finding->severity = SEVERITY_INFO;
        g_string_append(message, "; that is a spawn_blocking job, which may block");
    } else if (evidence->worst_stall.is_background) {
        finding->severity = SEVERITY_INFO;
        g_string_append(message, "; that is this thread's job");
    }
    const Reason *reason = stack_reason(finding->stack);
    if (reason && reason->kind != REASON_SAFEPOINT)
        g_string_append_printf(message, ". %.*s", (int)strlen(reason->sentence) - 1,
                               reason->sentence);
    if (finding->from_digests)
        g_string_append(message, " (from digests, which keep sums and only the longest stalls)");
    finding->message = g_string_free(message, false);
    finding->command = next_command(context, evidence);
    finding_add(context, finding);
}
