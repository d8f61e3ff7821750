#include "daemon/control/service.h"

#include "daemon/control/session_state.h"
#include "daemon/store/recovery.h"
#include "daemon/store/sharing.h"
#include "lib/base/clock.h"

#include <malloc.h>

#define TICKS_PER_REVIEW 2
#define TIDY_SECONDS 1

static ProgramOptions program_options(const Service *service)
{
    return (ProgramOptions){service->config->daemon.ring_bytes, service->cross_check};
}

static void forget(Service *service, Session *session)
{
    service->unwritten_events += session->counts.unwritten_events;
    g_ptr_array_remove(service->sessions, session);
}

/* Retention goes on while nothing is recorded. An ended session lasts as long as its data. */
static gboolean tidy(gpointer context)
{
    Service *service = context;
    store_tidy(service->context.store);
    for (guint i = service->sessions->len; i-- > 0;) {
        Session *session = service->sessions->pdata[i];
        if (!session_is_live(session) && !store_find(service->context.store, session->name)) {
            state_dir_remove(service->context.states, session->name);
            forget(service, session);
        }
    }
    return G_SOURCE_CONTINUE;
}

static const char *intern_lines(char **lines)
{
    g_autofree char *text = lines ? g_strjoinv("\n", lines) : NULL;
    return g_intern_string(text);
}

static void apply_settings(Service *service)
{
    const DaemonSettings *settings = &service->config->daemon;
    StoreLimits limits = {
        .max_bytes = settings->max_disk_bytes,
        .max_age_ns = settings->max_age_ns,
        .digest_age_ns = settings->digest_age_ns,
        .segment_ns = settings->segment_ns,
        .segment_bytes = settings->segment_bytes,
        .queue_bytes = settings->write_queue_bytes,
    };
    service->context.forbids_probes = settings->forbid_probes;
    const SessionContext *context = &service->context;
    service->context.patterns = (WaitPatterns){intern_lines(settings->idle_functions),
                                               intern_lines(settings->stall_functions)};
    store_set_limits(context->store, &limits);
    snapshots_set_budget(context->snapshots, settings->max_snapshot_bytes);
}

void service_set_config(Service *service, Config *config)
{
    config_free(service->config);
    service->config = config;
    apply_settings(service);
    store_tidy(service->context.store);
}

Service *service_new(Config *config, bool cross_check, GError **error)
{
    g_autoptr(Service) service = g_new(Service, 1);
    *service = (Service){
        .config = config,
        .cross_check = cross_check,
        .sessions = g_ptr_array_new_with_free_func((GDestroyNotify)session_free),
        .attach_allowances = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .start_ns = monotonic_ns(),
    };
    SessionContext *context = &service->context;
    if (!service_prepare(service, error) ||
        !(context->store = store_open(config->daemon.data_directory, error)) ||
        !(context->snapshots =
              snapshots_open(context->store, config->daemon.max_snapshot_bytes, error)))
        return NULL;
    g_autofree char *states = g_build_filename(store_directory(context->store), "state", NULL);
    context->states = state_dir_new(states, "state");
    g_autoptr(GError) problem = NULL;
    if (!sharing_set_group(store_directory(context->store), config->daemon.ship_group, &problem))
        g_warning("%s", problem->message);
    apply_settings(service);
    recover_store(context->store);
    snapshots_recover(context->snapshots);
    store_tidy(context->store);
    store_drain(context->store);
    return g_steal_pointer(&service);
}

void service_free(Service *service)
{
    if (!service)
        return;
    g_clear_handle_id(&service->idle_source, g_source_remove);
    g_clear_handle_id(&service->tidy_source, g_source_remove);
    for (guint i = 0; i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (session_is_live(session))
            service_save(service, session);
        session_suspend(session);
    }
    g_ptr_array_unref(service->sessions);

    const SessionContext *context = &service->context;
    capture_free(context->capture);
    state_dir_free(context->states);
    snapshots_free(context->snapshots);
    store_free(context->store);
    g_hash_table_unref(service->attach_allowances);
    config_free(service->config);
    g_free(service->config_error);
    g_free(service);
}

static bool has_live_session(const Service *service)
{
    for (guint i = 0; i < service->sessions->len; i++)
        if (session_is_live(service->sessions->pdata[i]))
            return true;
    return false;
}

static gboolean stop_unused_capture(gpointer context)
{
    Service *service = context;
    Capture **capture = &service->context.capture;
    service->idle_source = 0;
    if (*capture && !has_live_session(service) && !capture_is_catching_up(*capture)) {
        g_clear_pointer(capture, capture_free);
        service->tidy_source = g_timeout_add_seconds(TIDY_SECONDS, tidy, service);
        service->meter = (Meter){0};
        malloc_trim(0);
    }
    return G_SOURCE_REMOVE;
}

/* Capture cannot be freed from its own callback. The priority gets this done before any reply. */
static void review_capture(Service *service)
{
    if (!service->idle_source && !has_live_session(service))
        service->idle_source = g_idle_add_full(G_PRIORITY_HIGH, stop_unused_capture, service, NULL);
}

void service_save(const Service *service, Session *session)
{
    session_state_write(&service->context, session);
}

void service_add(Service *service, Session *session)
{
    Session *namesake = service_find(service, session->name);
    if (namesake)
        forget(service, namesake);
    g_ptr_array_add(service->sessions, session);
}

void service_detach(Service *service, Session *session)
{
    session_end(session);
    service_save(service, session);
    review_capture(service);
}

void service_undo_attach(Service *service, Session *session)
{
    service_detach(service, session);
    if (!session->began_history)
        return;
    state_dir_remove(service->context.states, session->name);
    store_discard(service->context.store, session->name);
    forget(service, session);
}

void service_end_finished(Service *service)
{
    for (guint i = 0; i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (session_is_live(session) && session_is_over(session)) {
            g_message("session %s has ended", session->name);
            service_detach(service, session);
        }
    }
    review_capture(service);
}

void service_flush_hits(Service *service)
{
    for (guint i = 0; i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (session->triggers && snapshots_await_flush(service->context.snapshots, session->name))
            session_flush(session);
    }
}

Reading service_read_meter(Service *service)
{
    Capture *capture = service->context.capture;
    WorkerUsage worker = capture ? capture_status(capture).worker : (WorkerUsage){0};
    const Counters *counters = &service->totals.records;
    return (Reading){
        .time_ns = monotonic_ns(),
        .events = counters->events,
        .switches = counters->switches,
        .wakeups = counters->wakeups,
        .samples = counters->samples,
        .work = counters_work(counters),
        .bytes = store_bytes_written(service->context.store),
        .cpu_ns =
            clock_ns(CLOCK_PROCESS_CPUTIME_ID) + service->totals.worker.cpu_ns + worker.cpu_ns,
        .hook_ns = counters->hook_ns,
    };
}

static void review_sessions(Service *service)
{
    Reading growth = meter_add(&service->meter, service_read_meter(service));
    Review review = {growth.time_ns, growth.cpu_ns + growth.hook_ns, growth.work,
                     service->context.forbids_probes};
    for (guint i = 0; review.elapsed_ns && i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (!session_is_live(session))
            continue;
        session_review(session, &review);
        if (session->is_unsaved ||
            (!session_is_rule(session) &&
             session->saved_changes != session->subscription.process_changes))
            service_save(service, session);
    }
}

static void on_tick(void *context)
{
    Service *service = context;
    service_end_finished(service);
    if (service->tick_count++ % TICKS_PER_REVIEW == 0) {
        review_sessions(service);
        tidy(service);
    }
    for (guint i = 0; i < service->sessions->len; i++)
        session_flush(service->sessions->pdata[i]);
}

bool service_prepare(Service *service, GError **error)
{
    review_capture(service);
    if (!service->context.capture) {
        ProgramOptions options = program_options(service);
        service->context.capture = capture_start(&options, service->config->daemon.container_logs,
                                                 &service->totals, on_tick, service, error);
        service->tick_count = 0;
    }
    /* Capture's ticks do the tidying, which saves an idle daemon a third of its wakeups. */
    if (service->context.capture)
        g_clear_handle_id(&service->tidy_source, g_source_remove);
    return service->context.capture != NULL;
}

void service_catch_up(Service *service, CaptureCallback callback, void *context)
{
    if (service->context.capture)
        capture_catch_up(service->context.capture, callback, context);
    else
        callback(context);
}

Session *service_find(const Service *service, const char *name)
{
    for (guint i = 0; i < service->sessions->len; i++) {
        Session *session = service->sessions->pdata[i];
        if (g_str_equal(session->name, name))
            return session;
    }
    return NULL;
}
