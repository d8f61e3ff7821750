#include "daemon/control/commands.h"

#include "daemon/control/access.h"
#include "daemon/control/attach.h"
#include "daemon/control/describe.h"
#include "daemon/control/trace_request.h"
#include "lib/events/topic.h"

#include <sys/stat.h>

#define MAX_PIDS 4096
#define MAX_MARK_BYTES 1024

#define CHANGE_PATIENCE_NS (5 * NS_PER_S)
#define QUERY_PATIENCE_NS (300 * NS_PER_MS)

typedef struct Call Call;

/*
 * A command runs once every event up to the request is in. Its reply then waits for the disk, so
 * that a client finds there what it was told, but only for so long: the disk may be stuck.
 */
typedef struct Command {
    const char *name;
    bool (*run)(Call *call, GError **error);
    uint64_t patience_ns;
    void (*conclude)(Call *call); /* after that wait; it leads to reply() or refuse() */
    bool starts_recording;        /* so it first waits for the threads to be found */
} Command;

struct Call {
    const Command *command;
    Service *service;
    Connection *connection; /* NULL if the daemon is stopping, and has closed it */
    User user;
    json_t *request;
    json_t *reply;
    unsigned wait_count; /* of the disk queues that it still waits for */
};

static void reply(Call *call)
{
    if (call->connection)
        connection_reply(call->connection, call->reply);
    json_decref(call->request);
    json_decref(call->reply);
    g_free(call);
}

static void refuse(Call *call, const GError *error)
{
    json_decref(call->reply);
    call->reply = protocol_error_reply(error);
    reply(call);
}

static void note_change(const Call *call, Session *session)
{
    service_save(call->service, session);
    const struct ucred *peer = connection_peer(call->connection);
    g_message("%s %s, for user %u (process %d)", call->command->name, session->name, peer->uid,
              peer->pid);
}

static bool check_pid_namespace(const Call *call, GError **error)
{
    g_autofree char *path =
        g_strdup_printf("/proc/%d/ns/pid", connection_peer(call->connection)->pid);
    struct stat theirs, ours;
    if (stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
        theirs.st_ino != ours.st_ino)
        return fail(error, ERROR_UNSUPPORTED,
                    "the client is in another PID namespace than dial9d, so its PIDs mean other "
                    "processes; run it on the host");
    return true;
}

static bool read_pid(const json_t *value, pid_t *pid, GError **error)
{
    json_int_t number = json_integer_value(value);
    if (number < 1 || number > G_MAXINT)
        return fail(error, ERROR_USAGE, "a PID is a whole number from 1 to %d", G_MAXINT);
    *pid = (pid_t)number;
    return true;
}

static bool read_pids(const Call *call, bool is_rule, GArray *pids, GError **error)
{
    const json_t *values = json_object_get(call->request, "pids");
    if (is_rule)
        return !json_array_size(values) ||
               fail(error, ERROR_USAGE, "give either PIDs or a selector");
    if (json_array_size(values) < 1 || json_array_size(values) > MAX_PIDS)
        return fail(error, ERROR_USAGE, "\"pids\" must list from 1 to %d processes", MAX_PIDS);
    g_array_set_size(pids, json_array_size(values));
    for (guint i = 0; i < pids->len; i++)
        if (!read_pid(json_array_get(values, i), &g_array_index(pids, pid_t, i), error))
            return false;
    return check_pid_namespace(call, error);
}

static const char *read_name(const Call *call, GError **error)
{
    const char *name = json_string_value(json_object_get(call->request, "session"));
    if (!name)
        fail(error, ERROR_USAGE, "\"session\" must name a session");
    else if (!store_find(call->service->context.store, name) ||
             !access_may_see(call->service, call->user, name))
        fail(error, ERROR_NOT_FOUND, "there is no session named %s; `dial9ctl list` shows them all",
             name);
    else
        return name;
    return NULL;
}

static Session *read_live_session(const Call *call, GError **error)
{
    const char *name = read_name(call, error);
    Session *session = name ? service_find(call->service, name) : NULL;
    if (name && !session_is_live(session))
        fail(error, ERROR_FAILED, "session %s has ended; attach again to record more", name);
    return session_is_live(session) ? session : NULL;
}

/* The session that the request names, or each one that records its PID. */
static bool select_sessions(const Call *call, GPtrArray *selected, GError **error)
{
    const json_t *value = json_object_get(call->request, "pid");
    if (!value) {
        Session *session = read_live_session(call, error);
        g_ptr_array_add(selected, session);
        return session != NULL;
    }
    pid_t pid = 0;
    if (!read_pid(value, &pid, error) || !check_pid_namespace(call, error))
        return false;
    const GPtrArray *sessions = call->service->sessions;
    for (guint i = 0; i < sessions->len; i++) {
        Session *session = sessions->pdata[i];
        if (session_records(session, pid) &&
            access_may_see(call->service, call->user, session->name))
            g_ptr_array_add(selected, session);
    }
    return selected->len ||
           fail(error, ERROR_NOT_FOUND,
                "no session records process %d; `dial9ctl list` shows them all", pid);
}

typedef bool (*SessionChange)(Service *service, Session *session, GError **error);

static bool change_sessions(Call *call, SessionChange change, GError **error)
{
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    if (!select_sessions(call, selected, error))
        return false;
    json_t *changed = json_array();
    json_object_set_new(call->reply, "sessions", changed);
    for (guint i = 0; i < selected->len; i++) {
        if (!change(call->service, selected->pdata[i], error))
            return false;
        note_change(call, selected->pdata[i]);
        json_array_append_new(changed, describe_session(call->service, selected->pdata[i]));
    }
    return true;
}

static bool detach_session(Service *service, Session *session, G_GNUC_UNUSED GError **error)
{
    service_detach(service, session);
    return true;
}

static bool pause_session(G_GNUC_UNUSED Service *service, Session *session, GError **error)
{
    return session_set_paused(session, true, error);
}

static bool resume_session(G_GNUC_UNUSED Service *service, Session *session, GError **error)
{
    return session_set_paused(session, false, error);
}

static bool run_attach(Call *call, GError **error)
{
    g_autoptr(GArray) pids = g_array_new(false, true, sizeof(pid_t));
    g_auto(SessionOptions) options = {0};
    if (!session_options_read(&options, call->request, error) ||
        !read_pids(call, selector_is_set(&options.selector), pids, error))
        return false;
    bool created;
    Session *session = attach_session(call->service, call->user, pids, &options, &created, error);
    if (!session)
        return false;
    if (created) {
        session->is_held = pids->len == 1 && json_is_true(json_object_get(call->request, "held"));
        note_change(call, session);
    }
    const json_t *preview = json_object_get(call->request, "preview");
    if (created && preview && pids->len)
        capture_set_preview(session->capture, &session->subscription, g_array_index(pids, pid_t, 0),
                            json_integer_value(json_array_get(preview, 0)),
                            json_integer_value(json_array_get(preview, 1)));
    json_object_set_new(call->reply, "session", describe_session(call->service, session));
    json_object_set_new(call->reply, "created", json_boolean(created));
    return true;
}

static bool run_detach(Call *call, GError **error)
{
    return change_sessions(call, detach_session, error);
}

static bool run_pause(Call *call, GError **error)
{
    return change_sessions(call, pause_session, error);
}

static bool run_resume(Call *call, GError **error)
{
    return change_sessions(call, resume_session, error);
}

static bool run_set(Call *call, GError **error)
{
    g_auto(SessionOptions) options = {0};
    if (!json_is_integer(json_object_get(call->request, "freq")))
        return fail(error, ERROR_USAGE, "\"freq\" must be a whole number");
    if (!session_options_read(&options, call->request, error))
        return false;
    Session *session = read_live_session(call, error);
    if (!session || !access_check_freq(call->service, call->user, options.freq, error) ||
        !session_set_freq(session, options.freq, error))
        return false;
    note_change(call, session);
    json_object_set_new(call->reply, "session", describe_session(call->service, session));
    return true;
}

static bool run_mark(Call *call, GError **error)
{
    const char *text = json_string_value(json_object_get(call->request, "text"));
    json_t *arguments = json_object_get(call->request, "args");
    if (!text || !*text)
        return fail(error, ERROR_USAGE, "a mark needs some text");
    if (g_str_has_prefix(text, OWN_MARK_PREFIX))
        return fail(error, ERROR_USAGE, "only the daemon's own marks may begin with \"%s\"",
                    OWN_MARK_PREFIX);
    if (arguments && !json_is_object(arguments))
        return fail(error, ERROR_USAGE, "\"args\" must be an object");
    if (strlen(text) > MAX_MARK_BYTES ||
        json_dumpb(arguments, NULL, 0, JSON_COMPACT) > MAX_MARK_BYTES)
        return fail(error, ERROR_LIMIT,
                    "a mark may have %d bytes of text, and as many of arguments; shorten it",
                    MAX_MARK_BYTES);
    Session *session = read_live_session(call, error);
    if (!session)
        return false;
    const TraceTopic *remark =
        trace_topic_new(text, json_object_size(arguments) ? json_incref(arguments) : NULL);
    json_object_set_new(call->reply, "time_ns",
                        json_integer((json_int_t)session_mark(session, remark)));
    trace_unref(remark);
    return true;
}

static bool wants_snapshots(const Call *call)
{
    return json_is_true(json_object_get(call->request, "snapshots"));
}

static void conclude_list(Call *call)
{
    json_object_set_new(call->reply, "sessions", describe_sessions(call->service, call->user));
    if (wants_snapshots(call))
        json_object_set_new(call->reply, "snapshots",
                            snapshots_describe(call->service->context.snapshots, call->user.uid));
    reply(call);
}

static void conclude_status(Call *call)
{
    json_object_set_new(call->reply, "daemon", describe_daemon(call->service));
    conclude_list(call);
}

static bool run_read(Call *call, GError **error)
{
    const json_t *last = json_object_get(call->request, "last_ns");
    if (last && (!json_is_integer(last) || json_integer_value(last) < 0))
        return fail(error, ERROR_USAGE, "\"last_ns\" must be a whole number of nanoseconds");
    const char *name = read_name(call, NULL);
    Session *session = name ? service_find(call->service, name) : NULL;
    if (session)
        session_flush(session);
    return true;
}

static void enclose(void *context, Transfer *transfer, uint64_t bytes, const GError *error)
{
    Call *call = context;
    if (error) {
        refuse(call, error);
        return;
    }
    json_object_set_new(call->reply, "bytes", json_integer((json_int_t)bytes));
    if (call->connection)
        connection_enclose(call->connection, transfer);
    else
        transfer_free(transfer);
    reply(call);
}

static void conclude_read(Call *call)
{
    const SessionContext *context = &call->service->context;
    const char *name = json_string_value(json_object_get(call->request, "session"));
    GPtrArray *snapshot = name ? snapshots_chunks(context->snapshots, name, call->user.uid) : NULL;
    g_autoptr(GError) error = NULL;
    if (snapshot) {
        trace_request_snapshot(context->store, snapshot, enclose, call);
    } else if (!read_name(call, &error)) {
        refuse(call, error);
    } else {
        const json_t *last = json_object_get(call->request, "last_ns");
        const History *history = store_find(context->store, name);
        int64_t end_ns = history_end_ns(history), since_ns;
        if (!last || __builtin_sub_overflow(end_ns, json_integer_value(last), &since_ns))
            since_ns = INT64_MIN;
        json_object_set_new(call->reply, "end_ns", json_integer(end_ns));
        trace_request_history(context->store, history_query_new(history, since_ns, true), enclose,
                              call);
    }
}

/* The session that an attach has created, if it is still live. */
static Session *created_session(const Call *call)
{
    const json_t *name = json_object_get(json_object_get(call->reply, "session"), "name");
    Session *session = json_is_true(json_object_get(call->reply, "created"))
                           ? service_find(call->service, json_string_value(name))
                           : NULL;
    return session_is_live(session) ? session : NULL;
}

/* Somebody is there to be told, so an attach fails if the disk has refused its first write. */
static void conclude_attach(Call *call)
{
    Session *session = created_session(call);
    const History *history =
        session ? store_find(call->service->context.store, session->name) : NULL;
    if (!history || !history->write_error || history->ring_bytes) {
        reply(call);
        return;
    }
    g_autoptr(GError) error = g_error_copy(history->write_error);
    service_undo_attach(call->service, session);
    refuse(call, error);
}

static const Command commands[] = {
    {"attach", run_attach, CHANGE_PATIENCE_NS, conclude_attach, .starts_recording = true},
    {"detach", run_detach, CHANGE_PATIENCE_NS, reply},
    {"pause", run_pause, CHANGE_PATIENCE_NS, reply},
    {"resume", run_resume, CHANGE_PATIENCE_NS, reply, .starts_recording = true},
    {"set", run_set, CHANGE_PATIENCE_NS, reply},
    {"mark", run_mark, 0, reply},
    {"list", NULL, QUERY_PATIENCE_NS, conclude_list},
    {"status", NULL, QUERY_PATIENCE_NS, conclude_status},
    {"read", run_read, QUERY_PATIENCE_NS, conclude_read},
};

static const Command *find_command(const json_t *request, GError **error)
{
    const json_t *version = json_object_get(request, "version");
    if (version && json_integer_value(version) != PROTOCOL_VERSION) {
        fail(error, ERROR_UNSUPPORTED,
             "this dial9d speaks version %d of the protocol; upgrade it, or ask in that version",
             PROTOCOL_VERSION);
        return NULL;
    }
    const char *name = json_string_value(json_object_get(request, "command"));
    for (size_t i = 0; name && i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(commands[i].name, name))
            return &commands[i];
    fail(error, ERROR_USAGE,
         "\"command\" is missing, or is not one that dial9d " DIAL9_VERSION " has");
    return NULL;
}

static void end_wait(void *context)
{
    Call *call = context;
    if (--call->wait_count)
        return;
    if (call->connection)
        call->command->conclude(call);
    else
        reply(call);
}

static void wait_for_disk(Call *call)
{
    const SessionContext *context = &call->service->context;
    DiskQueue *queues[] = {
        store_write_now(context->store),
        state_dir_queue(context->states),
        snapshots_hit_queue(context->snapshots),
        wants_snapshots(call) ? snapshots_refresh(context->snapshots) : NULL,
    };
    uint64_t deadline_ns = monotonic_ns() + call->command->patience_ns;
    call->wait_count = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(queues) && queues[i]; i++) {
        call->wait_count++;
        disk_queue_after(queues[i], deadline_ns, end_wait, call);
    }
    end_wait(call);
}

/* Only once its files have been searched is it known whether a new session can have its probes. */
static void check_start(void *context)
{
    Call *call = context;
    Session *session = created_session(call);
    g_autoptr(GError) error = NULL;
    if (session && session_options_need_probes(&session->options)) {
        bool may_match_later = json_object_get(call->request, "preview");
        if (!session_is_rule(session) &&
            !capture_check_probes(session->capture, &session->subscription, !may_match_later,
                                  &error)) {
            service_undo_attach(call->service, session);
            refuse(call, error);
            return;
        }
        json_object_set_new(call->reply, "session", describe_session(call->service, session));
    }
    wait_for_disk(call);
}

static void run(void *context)
{
    Call *call = context;
    g_autoptr(GError) error = NULL;
    service_end_finished(call->service);
    service_flush_hits(call->service);
    call->command = find_command(call->request, &error);
    if (!call->command || (call->command->run && !call->command->run(call, &error)))
        refuse(call, error);
    else if (call->command->starts_recording)
        capture_settle(call->service->context.capture, check_start, call);
    else
        wait_for_disk(call);
}

void commands_run(Service *service, Connection *connection, json_t *request)
{
    Call *call = g_new(Call, 1);
    *call = (Call){
        .service = service,
        .connection = connection,
        .user = {connection_peer(connection)->uid, connection_peer(connection)->gid},
        .request = json_incref(request),
        .reply = json_pack("{s:i, s:b}", "version", PROTOCOL_VERSION, "ok", true),
    };
    connection_set_weak_pointer(connection, &call->connection);
    service_catch_up(service, run, call);
}
