#include "daemon/control/config_sessions.h"

#include "daemon/control/session_state.h"
#include "lib/protocol.h"

static bool config_has(const Service *service, const Session *session)
{
    g_autoptr(json_t) had = session_options_json(&session->options);
    for (size_t i = 0; i < json_array_size(service->config->sessions); i++) {
        g_auto(SessionOptions) options = {0};
        session_options_read(&options, json_array_get(service->config->sessions, i), NULL);
        g_autoptr(json_t) wanted = session_options_json(&options);
        if (json_equal(had, wanted))
            return true;
    }
    return false;
}

static bool resume(Service *service, const char *name, GError **error)
{
    g_auto(SessionState) saved = {0};
    if (!session_state_read(&service->context, name, &saved, error))
        return false;
    Session *session = g_steal_pointer(&saved.session);
    bool is_wanted = saved.was_live && (!session->from_config || config_has(service, session));
    bool is_live = is_wanted && session_resume(session, &service->context, saved.processes,
                                               saved.was_paused, error);
    if (is_live)
        g_message("session %s has resumed", name);
    else
        session_end(session);
    service_add(service, session);
    if (saved.was_live)
        service_save(service, session);
    return is_live || !is_wanted;
}

void resume_saved_sessions(Service *service)
{
    g_auto(GStrv) names = state_dir_list(service->context.states);
    for (char **name = names; *name; name++) {
        g_autoptr(GError) error = NULL;
        if (session_name_is_valid(*name) && !resume(service, *name, &error))
            g_warning("session %s does not resume: %s", *name, error->message);
    }
}

/* The config takes precedence: a rule ends any other session that has its name. */
static bool start_rule(Service *service, const json_t *fields, GError **error)
{
    g_auto(SessionOptions) options = {0};
    if (!session_options_read(&options, fields, error))
        return false;
    Session *namesake = service_find(service, options.name);
    if (session_is_live(namesake) && namesake->from_config)
        return true;
    if (session_is_live(namesake))
        service_detach(service, namesake);

    g_autoptr(GArray) no_pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(Session) session = session_new(options.name, &options, no_pids, (User){0});
    session->from_config = true;
    if (!service_prepare(service, error) || !session_start(session, &service->context, error))
        return false;
    g_message("attach %s, for the config", session->name);
    service_save(service, session);
    service_add(service, g_steal_pointer(&session));
    return true;
}

void config_sessions_apply(Service *service)
{
    for (guint i = 0; i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (session_is_live(session) && session->from_config && !config_has(service, session)) {
            g_message("detach %s, for the config", session->name);
            service_detach(service, session);
        }
    }
    for (size_t i = 0; i < json_array_size(service->config->sessions); i++) {
        const json_t *fields = json_array_get(service->config->sessions, i);
        g_autoptr(GError) error = NULL;
        if (!start_rule(service, fields, &error))
            g_warning("cannot start session %s: %s",
                      json_string_value(json_object_get(fields, "session")), error->message);
    }
}
