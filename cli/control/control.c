/* The commands that start, change and end sessions. Each one's name is its protocol command. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/config/session_options.h"

static json_t *send_request(const Invocation *invocation, GError **error)
{
    return client_request(invocation->socket_path, invocation->command->name, invocation->request,
                          error);
}

static bool run_attach(Invocation *invocation, GError **error)
{
    invocation_add_session_options(invocation, NULL);
    if (!invocation_parse(invocation, error))
        return false;

    g_auto(SessionOptions) options = {0};
    if (!session_options_read(&options, invocation->request, error))
        return false;
    if (selector_is_set(&options.selector) == (invocation->argument_count > 0))
        return fail(error, ERROR_USAGE,
                    "attach needs either PIDs, or one of --name, --cgroup, --unit, --container and "
                    "--all");

    json_t *pids = json_array();
    json_object_set_new(invocation->request, "pids", pids);
    for (char **argument = invocation->arguments; *argument; argument++) {
        pid_t pid;
        if (!pid_parse(*argument, &pid, error))
            return false;
        json_array_append_new(pids, json_integer(pid));
    }

    g_autoptr(json_t) reply = send_request(invocation, error);
    if (!reply)
        return false;
    const json_t *session = json_object_get(reply, "session");
    if (json_is_false(json_object_get(reply, "created")))
        output_message("session %s exists already and is %s; nothing changed",
                       reply_text(session, "name"), reply_text(session, "state"));
    else if (!invocation->argument_count && !reply_count(session, "processes"))
        output_message("no process matches yet; any that does is recorded from its start");
    if (reply_count(session, "processes"))
        reply_warn_of_probes(session);
    if (invocation->json)
        reply_print_json(reply);
    else
        output_line("%s", reply_text(session, "name"));
    return true;
}

static bool lists_session(const json_t *reply, const char *name)
{
    const json_t *sessions = json_object_get(reply, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        if (g_str_equal(reply_text(json_array_get(sessions, i), "name"), name))
            return true;
    return false;
}

/* A number is a PID, unless a session has that name. */
static bool add_session_or_pid(Invocation *invocation, GError **error)
{
    const char *argument = invocation->arguments[0];
    pid_t pid;
    if (pid_parse(argument, &pid, NULL)) {
        g_autoptr(json_t) reply = client_request(invocation->socket_path, "list", NULL, error);
        if (!reply)
            return false;
        if (!lists_session(reply, argument)) {
            json_object_set_new(invocation->request, "pid", json_integer(pid));
            return true;
        }
    }
    json_object_set_new(invocation->request, "session", text_json(argument));
    return true;
}

static bool run_state_change(Invocation *invocation, GError **error)
{
    if (!invocation_parse(invocation, error) || !add_session_or_pid(invocation, error))
        return false;
    g_autoptr(json_t) reply = send_request(invocation, error);
    if (!reply)
        return false;
    if (invocation->json) {
        reply_print_json(reply);
        return true;
    }
    const json_t *sessions = json_object_get(reply, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        output_line("%s: %s", reply_text(session, "name"), reply_text(session, "state"));
    }
    return true;
}

static bool run_set(Invocation *invocation, GError **error)
{
    invocation_add_session_options(invocation, "freq");
    if (!invocation_parse(invocation, error))
        return false;
    if (json_object_size(invocation->request) == 0)
        return fail(error, ERROR_USAGE, "set needs something to change, such as --freq 499");
    json_object_set_new(invocation->request, "session", text_json(invocation->arguments[0]));

    g_autoptr(json_t) reply = send_request(invocation, error);
    if (!reply)
        return false;
    const json_t *session = json_object_get(reply, "session");
    if (invocation->json)
        reply_print_json(reply);
    else
        output_line("%s: %s CPU samples a second", reply_text(session, "name"),
                    count_text(reply_count(json_object_get(session, "options"), "freq")).text);
    return true;
}

const Command attach_command = {
    .name = "attach",
    .arguments = "[PID]...",
    .max_arguments = ANY_NUMBER,
    .summary = "Start recording processes, by PID or by a standing rule",
    .details =
        "Their descendants, present and future, are recorded too. Prints the session's name\n"
        "once recording has begun. Repeating an attach changes nothing. A rule stays until it is\n"
        "detached, and picks up matching processes as they start.",
    .example = "sudo dial9ctl attach $(pidof redis-server)",
    .prints_result = true,
    .run = run_attach,
};

#define STATE_CHANGE_FIELDS                                                                        \
    .arguments = "SESSION|PID", .min_arguments = 1, .max_arguments = 1, .prints_result = true,     \
    .run = run_state_change
#define PID_DETAILS "A PID stands for every session that records that process."

const Command detach_command = {
    .name = "detach",
    .summary = "End a session, and keep its trace",
    .details = PID_DETAILS,
    .example = "sudo dial9ctl detach redis-server",
    STATE_CHANGE_FIELDS,
};

const Command pause_command = {
    .name = "pause",
    .summary = "Stop recording a session until it is resumed",
    .details = "The processes run on. " PID_DETAILS,
    .example = "sudo dial9ctl pause redis-server",
    STATE_CHANGE_FIELDS,
};

const Command resume_command = {
    .name = "resume",
    .summary = "Go on recording a paused session",
    .details = PID_DETAILS,
    .example = "sudo dial9ctl resume redis-server",
    STATE_CHANGE_FIELDS,
};

const Command set_command = {
    .name = "set",
    .arguments = "SESSION",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Change the sample rate of a session",
    .example = "sudo dial9ctl set redis-server --freq 499",
    .prints_result = true,
    .run = run_set,
};
