/* The daemon's sessions, and the capture that exists for as long as any of them is live. */
#pragma once

#include "daemon/control/meter.h"
#include "daemon/control/session.h"
#include "lib/config/config.h"

typedef struct Service {
    Config *config;
    char *config_error; /* why the last reload failed */
    bool cross_check;
    SessionContext context;
    GPtrArray *sessions;           /* live or ended, one to a name */
    GHashTable *attach_allowances; /* by uid */
    CaptureTotals totals;
    uint64_t unwritten_events; /* of the sessions that are forgotten */
    Meter meter;
    uint64_t start_ns;
    uint64_t tick_count;
    guint idle_source;
    guint tidy_source;
    bool is_stopping;
} Service;

/* Takes the config. Fails at once on a host that could never record. */
Service *service_new(Config *config, bool cross_check, GError **error);

/* Live sessions are left for the next daemon to resume. */
void service_free(Service *service);

/* Takes the config, and applies its [daemon] settings. */
void service_set_config(Service *service, Config *config);

/* Starts capture, if no session has yet. It stops by itself unless one is live soon after. */
bool service_prepare(Service *service, GError **error);

/* Takes the session, in place of an ended one of that name. */
void service_add(Service *service, Session *session);
void service_detach(Service *service, Session *session);

/* Detaches a session that has only just begun, and leaves no sign of it. That may free it. */
void service_undo_attach(Service *service, Session *session);

/* Call after changing a session. The state is written in the background. */
void service_save(const Service *service, Session *session);

Session *service_find(const Service *service, const char *name);

/* Calls back, perhaps at once, when every session has every event up to this moment. */
void service_catch_up(Service *service, CaptureCallback callback, void *context);

/* Ends the sessions whose processes have gone or whose time is up. */
void service_end_finished(Service *service);

/* Flushes the sessions whose triggers have just fired, so that a crash cannot undo what is told. */
void service_flush_hits(Service *service);

/* The running totals, read now. */
Reading service_read_meter(Service *service);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Service, service_free)
