/* Says why a request of uprobes.h has no probes, or fewer than it asked for. */

#include "daemon/sources/uprobes/uprobes_state.h"
#include "lib/base/text.h"

/* Whether it has had code to look at, and nothing more is under way. */
static bool is_settled(const Uprobes *uprobes, const Request *request)
{
    for (const GList *link = uprobes->attaching.head; link; link = link->next)
        if (((const FileUprobes *)link->data)->file->request == request)
            return false;
    for (const GList *link = uprobes->unsearched.head; link; link = link->next)
        if (((const File *)link->data)->request == request)
            return false;
    return request->has_searched && !(uprobes->searched && uprobes->searched->request == request);
}

/* NULL if there is none. */
static char *problem_of(const Uprobes *uprobes, const Request *request)
{
    static const char *const absences[] = {
        [SEARCH_ENTRIES] = "no function of the program or its libraries has such a name",
        [SEARCH_CALLS] = "no function of the program or its libraries has such a name; it may be "
                         "inlined, or its symbol stripped",
        [SEARCH_USDT] = "neither the program nor its libraries have such a probe; `readelf -n` "
                        "lists those of a file",
        [SEARCH_TOKIO] = "the program has no Tokio tasks",
    };
    if (!request->refusal &&
        (request->has_matched || request->asked.is_optional || !is_settled(uprobes, request)))
        return NULL;
    return g_strdup_printf("%s%s%s: %s", request->asked.option, *request->pattern ? " " : "",
                           request->pattern, request->refusal ?: absences[request->asked.search]);
}

json_t *uprobes_problems(const Uprobes *uprobes, const Subscription *subscription)
{
    json_t *problems = json_array();
    for (guint i = 0; i < uprobes->requests->len; i++) {
        const Request *request = uprobes->requests->pdata[i];
        g_autofree char *problem =
            request->asked.subscription == subscription ? problem_of(uprobes, request) : NULL;
        if (problem)
            json_array_append_new(problems, text_json(problem));
    }
    return problems;
}

bool uprobes_check(const Uprobes *uprobes, const Subscription *subscription, bool needs_match,
                   GError **error)
{
    for (guint i = 0; i < uprobes->requests->len; i++) {
        const Request *request = uprobes->requests->pdata[i];
        if (request->asked.subscription != subscription || request->has_matched ||
            !is_settled(uprobes, request))
            continue;
        g_autofree char *problem = problem_of(uprobes, request);
        if (problem && (request->refusal || needs_match))
            return fail(error, request->refusal ? ERROR_UNSUPPORTED : ERROR_NOT_FOUND, "%s",
                        problem);
    }
    return true;
}
