#include "daemon/control/attach.h"

#include "daemon/control/access.h"
#include "lib/protocol.h"

#define MAX_LIVE_SESSIONS 256
#define MAX_DEFAULT_NAME_LENGTH 48
#define SHORT_CONTAINER_ID_LENGTH 12

static bool is_repeat(const Session *session, User user, const GArray *pids,
                      const SessionOptions *options)
{
    if (!session_is_live(session) || session->owner.uid != user.uid ||
        pids->len != session->pids->len)
        return false;
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (pid != g_array_index(session->pids, pid_t, i) || !session_records(session, pid))
            return false;
    }
    g_autoptr(json_t) asked = session_options_json(options);
    g_autoptr(json_t) had = session_options_json(&session->options);
    return json_equal(asked, had);
}

static char *describe_selector(const Selector *selector)
{
    if (selector->names)
        return g_strdup(selector->names[0]);
    if (selector->units) {
        char *unit = g_strdup(selector->units[0]);
        if (g_str_has_suffix(unit, ".service"))
            *strrchr(unit, '.') = '\0';
        return unit;
    }
    if (selector->containers)
        return g_strndup(selector->containers[0], SHORT_CONTAINER_ID_LENGTH);
    return selector->cgroups ? g_path_get_basename(selector->cgroups[0]) : g_strdup("all");
}

static char *choose_name(const Service *service, const char *subject)
{
    g_autofree char *base = g_strndup(*subject ? subject : "_", MAX_DEFAULT_NAME_LENGTH);
    g_strcanon(base, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@+", '_');
    if (!g_ascii_isalnum(*base))
        *base = '_';
    /* On the command line, a name of digits alone would look like a PID. */
    bool is_number = base[strspn(base, G_CSET_DIGITS)] == '\0';
    char *name = g_strconcat(is_number ? "_" : "", base, NULL);
    for (unsigned suffix = 2;
         store_find(service->context.store, name) || service_find(service, name); suffix++) {
        g_free(name);
        name = g_strdup_printf("%s-%u", base, suffix);
    }
    return name;
}

static bool check_room(const Service *service, User user, const char *name, GError **error)
{
    bool is_taken = store_find(service->context.store, name) || service_find(service, name);
    unsigned live = 0;
    for (guint i = 0; i < service->sessions->len; i++)
        live += session_is_live(service->sessions->pdata[i]);

    if (service->is_stopping)
        return fail(error, ERROR_FAILED, "dial9d is stopping; attach once it has started again");
    /* Two users never share a history, or one could read what the other recorded. */
    if (is_taken && access_owner(service, name) != user.uid)
        return fail(error, ERROR_DENIED, "the name %s is taken by another user; choose another",
                    name);
    if (session_is_live(service_find(service, name)))
        return fail(error, ERROR_FAILED,
                    "session %s already records other processes, or with other options; "
                    "detach it, or choose another name",
                    name);
    if (live >= MAX_LIVE_SESSIONS)
        return fail(error, ERROR_LIMIT, "there are %d sessions already; detach one",
                    MAX_LIVE_SESSIONS);
    return true;
}

Session *attach_session(Service *service, User user, GArray *pids, SessionOptions *options,
                        bool *created, GError **error)
{
    ProcessStatus first = {0};
    for (guint i = pids->len; i-- > 0;) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (!procfs_check_target(pid, &first, error) || !procfs_check_access(pid, &user, error))
            return NULL;
    }
    *created = false;
    for (guint i = 0; i < service->sessions->len; i++)
        if (is_repeat(service->sessions->pdata[i], user, pids, options))
            return service->sessions->pdata[i];

    g_autofree char *subject =
        pids->len ? g_strdup(first.name) : describe_selector(&options->selector);
    g_autofree char *name = options->name ? g_strdup(options->name) : choose_name(service, subject);
    if (!check_room(service, user, name, error) ||
        !access_check_attach(service, user, options, error))
        return NULL;
    g_autoptr(Session) session = session_new(name, options, pids, user);
    if (!service_prepare(service, error) || !session_start(session, &service->context, error))
        return NULL;
    service_add(service, session);
    *created = true;
    return g_steal_pointer(&session);
}
