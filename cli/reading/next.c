#include "cli/reading/next.h"

#include "cli/client/client.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

#include <signal.h>

#define POLL_NS (250 * NS_PER_MS)
#define SLACK_NS (30 * NS_PER_S) /* for the time that the daemon takes to answer */
#define MAX_SIDE_NS (NS_PER_S * 86400 * 365)

typedef struct Plan {
    const char *socket_path;
    const char *session;
    uint64_t last_ns;
    uint64_t next_ns;
    uint64_t called_ns; /* on this process's clock, which a time namespace may have shifted */
    uint64_t start_ns;  /* about the same moment, on the daemon's */
} Plan;

static bool parse_side(const char *option, const char *text, uint64_t *side_ns, GError **error)
{
    if (!text)
        return true;
    return duration_parse(text, side_ns, error) &&
           ((*side_ns && *side_ns <= MAX_SIDE_NS) ||
            fail(error, ERROR_USAGE, "%s must be more than 0, and a year at most", option));
}

/* Fails with ERROR_NOT_FOUND if the daemon says that the session is not live. */
static bool check_live(const Plan *plan, GError **error)
{
    g_autoptr(json_t) reply = client_request(plan->socket_path, "list", NULL, error);
    if (!reply)
        return false;
    const json_t *sessions = json_object_get(reply, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        if (g_str_equal(reply_text(session, "name"), plan->session) &&
            !g_str_equal(reply_text(session, "state"), "ended"))
            return true;
    }
    return fail(
        error, ERROR_NOT_FOUND,
        "--next needs a session that is being recorded, and %s is none; see 'dial9ctl list'",
        plan->session);
}

/* A daemon that does not answer may be restarting, and will then resume the session. */
static bool has_ended(const Plan *plan)
{
    g_autoptr(GError) error = NULL;
    return !check_live(plan, &error) && error->code == ERROR_NOT_FOUND;
}

static void wait_out(const Plan *plan)
{
    sigset_t signals, old_mask;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &old_mask);
    output_message("waiting %s; Ctrl-C saves what there is", duration_text(plan->next_ns).text);

    uint64_t deadline_ns = monotonic_ns() + plan->next_ns;
    for (uint64_t now_ns; (now_ns = monotonic_ns()) < deadline_ns;) {
        struct timespec pause = {.tv_nsec = (long)MIN(deadline_ns - now_ns, POLL_NS)};
        if (has_ended(plan)) {
            output_message("session %s has ended", plan->session);
            break;
        }
        if (sigtimedwait(&signals, NULL, &pause) > 0)
            break;
    }
    /* Discard a signal that came during the last request: the wait that it would end is over. */
    sigtimedwait(&signals, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

static bool mark_start(Plan *plan, GError **error)
{
    plan->called_ns = monotonic_ns();
    AUTO_FD int fd =
        client_spool_session(plan->socket_path, plan->session, 1, &plan->start_ns, error);
    return fd >= 0;
}

static bool fetch(const Plan *plan, Selection *selection, GError **error)
{
    uint64_t reach_ns = plan->last_ns + (monotonic_ns() - plan->called_ns) + SLACK_NS;
    int fd = client_spool_session(plan->socket_path, plan->session, reach_ns, NULL, error);
    if (fd < 0 || !(selection->reader = trace_reader_open_fd(fd, plan->session, error)))
        return false;

    namer_serve(&selection->namer, selection->reader);
    const TraceReader *reader = selection->reader;
    int64_t start_ns = reader_clock_from_monotonic(&reader->clock, (int64_t)plan->start_ns);
    if (!trace_reader_window(reader, start_ns - (int64_t)plan->last_ns,
                             start_ns + (int64_t)plan->next_ns, &selection->window))
        return fail(error, ERROR_NOT_FOUND, "session %s no longer has any of that time",
                    plan->session);
    if ((int64_t)reader->start_ns > start_ns)
        output_warning("the session had no room to keep the first %s",
                       duration_text(reader->start_ns - start_ns).text);
    return true;
}

bool selection_open_next(Selection *selection, const Invocation *invocation, const char *next,
                         GError **error)
{
    if (selection->since || selection->until)
        return fail(error, ERROR_USAGE, "--next goes with --last, but not with --since or --until");
    Plan plan = {.socket_path = invocation->socket_path, .session = invocation->arguments[0]};
    if (!parse_side("--next", next, &plan.next_ns, error) ||
        !parse_side("--last", selection->last, &plan.last_ns, error) ||
        !namer_check(&selection->namer, error) || !check_live(&plan, error) ||
        !mark_start(&plan, error))
        return false;
    wait_out(&plan);
    return fetch(&plan, selection, error);
}
