#include "daemon/control/session_state.h"

#include "lib/base/clock.h"
#include "lib/protocol.h"

#define STATE_VERSION 1

/* A rule finds its processes again by itself. */
static json_t *processes_json(const Session *session)
{
    json_t *list = json_array();
    if (!session_is_live(session) || session_is_rule(session))
        return list;
    g_autoptr(GArray) ids = capture_processes(session->capture, &session->subscription);
    for (guint i = 0; i < ids->len; i++) {
        const ProcessId *id = &g_array_index(ids, ProcessId, i);
        json_array_append_new(list,
                              json_pack("{s:i, s:I}", "pid", id->pid, "born_ns", id->born_ns));
    }
    return list;
}

void session_state_write(const SessionContext *context, Session *session)
{
    json_t *pids = json_array();
    for (guint i = 0; i < session->pids->len; i++)
        json_array_append_new(pids, json_integer(g_array_index(session->pids, pid_t, i)));
    /* clang-format off */
    g_autoptr(json_t) state = json_pack("{s:i, s:s, s:I, s:I, s:b, s:b, s:b, s:I, s:I, s:o, s:o, s:o}",
        "version", STATE_VERSION,
        "boot_id", store_boot_id(context->store),
        "uid", (json_int_t)session->owner.uid,
        "gid", (json_int_t)session->owner.gid,
        "from_config", session->from_config,
        "live", session_is_live(session),
        "paused", session->subscription.paused,
        "start_ns", session->start_ns,
        "start_wall_ns", session->start_wall_ns,
        "options", session_options_json(&session->options),
        "pids", pids,
        "processes", processes_json(session));
    /* clang-format on */
    if (session->samples)
        json_object_set_new(state, "samples", json_integer((json_int_t)session->samples));

    session->is_unsaved = false;
    session->saved_changes = session->subscription.process_changes;
    /* Even on a full disk, the next daemon must not take up a session that has ended. */
    state_dir_put(context->states, session->name, state, !session_is_live(session));
}

static json_int_t number(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

static GArray *read_processes(const json_t *list)
{
    GArray *ids = g_array_new(false, false, sizeof(ProcessId));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        ProcessId id = {(pid_t)number(entry, "pid"), number(entry, "born_ns")};
        if (id.pid > 0 && id.born_ns)
            g_array_append_val(ids, id);
    }
    return ids;
}

static GArray *read_pids(const json_t *list)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    for (size_t i = 0; i < json_array_size(list); i++)
        g_array_append_vals(pids, &(pid_t){json_integer_value(json_array_get(list, i))}, 1);
    return pids;
}

/* The owner has no default: a damaged file must not turn a user's session into root's. */
static json_t *load_state(const char *path, GError **error)
{
    json_error_t problem;
    g_autoptr(json_t) state = json_load_file(path, 0, &problem);
    if (number(state, "version") > STATE_VERSION)
        fail(error, ERROR_UNSUPPORTED, "%s is from a newer dial9d; upgrade this one", path);
    else if (!state ||
             json_unpack_ex(state, &problem, JSON_VALIDATE_ONLY, "{s:i, s:I, s:I, s:I, s:I, s:{}}",
                            "version", "uid", "gid", "start_ns", "start_wall_ns", "options") < 0)
        fail(error, ERROR_CORRUPT, "cannot read %s: %s; attach again to replace it", path,
             problem.text);
    else
        return g_steal_pointer(&state);
    return NULL;
}

bool session_state_read(const SessionContext *context, const char *name, SessionState *saved,
                        GError **error)
{
    g_autofree char *path = state_dir_path(context->states, name);
    g_autoptr(json_t) state = load_state(path, error);
    g_auto(SessionOptions) options = {0};
    if (!state || !session_options_read(&options, json_object_get(state, "options"), error))
        return false;

    g_autoptr(GArray) pids = read_pids(json_object_get(state, "pids"));
    User owner = {(uid_t)number(state, "uid"), (gid_t)number(state, "gid")};
    Session *session = session_new(name, &options, pids, owner);
    session->from_config = json_is_true(json_object_get(state, "from_config"));
    session->start_ns = number(state, "start_ns");
    session->start_wall_ns = number(state, "start_wall_ns");
    session->samples = number(state, "samples");

    /* PIDs and monotonic times mean nothing after a reboot, so only an open-ended rule goes on. */
    g_autoptr(json_t) this_boot = json_string(store_boot_id(context->store));
    bool is_same_boot = json_equal(this_boot, json_object_get(state, "boot_id"));
    if (!is_same_boot) {
        session->start_ns = monotonic_ns();
        session->start_wall_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    }
    *saved = (SessionState){
        .session = session,
        .was_live = json_is_true(json_object_get(state, "live")) &&
                    (is_same_boot || (session_is_rule(session) && !session->options.duration_ns)),
        .was_paused = json_is_true(json_object_get(state, "paused")),
        .processes = read_processes(is_same_boot ? json_object_get(state, "processes") : NULL),
    };
    return true;
}

void session_state_clear(SessionState *saved)
{
    session_free(saved->session);
    g_clear_pointer(&saved->processes, g_array_unref);
}
