/* `dial9ctl mark`. The daemon checks the limits. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "lib/base/text.h"

static bool add_argument(json_t *arguments, const char *word, GError **error)
{
    const char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return fail(error, ERROR_USAGE,
                    "'%s' is not KEY=VALUE; put a text of several words in quotes", word);
    g_autofree char *key = g_utf8_make_valid(word, equals - word);
    json_object_set_new(arguments, key, text_json(equals + 1));
    return true;
}

static bool run_mark(Invocation *invocation, GError **error)
{
    if (!invocation_parse(invocation, error))
        return false;
    json_t *request = invocation->request, *arguments = json_object();
    json_object_set_new(request, "session", text_json(invocation->arguments[0]));
    json_object_set_new(request, "text", text_json(invocation->arguments[1]));
    json_object_set_new(request, "args", arguments);
    for (char **word = invocation->arguments + 2; *word; word++)
        if (!add_argument(arguments, *word, error))
            return false;

    g_autoptr(json_t) reply = client_request(invocation->socket_path, "mark", request, error);
    if (reply && invocation->json)
        reply_print_json(reply);
    return reply != NULL;
}

const Command mark_command = {
    .name = "mark",
    .arguments = "SESSION TEXT [KEY=VALUE]...",
    .min_arguments = 2,
    .max_arguments = ANY_NUMBER,
    .summary = "Put a remark on a session's timeline, at this moment",
    .details = "It shows in events, reports, the viewer and the exports of timelines.",
    .example = "sudo dial9ctl mark redis-server 'deploy starts' version=7.2",
    .prints_result = true,
    .run = run_mark,
};
