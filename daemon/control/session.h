/* One named recording of some processes, from its attach until retention takes its data. */
#pragma once

#include "daemon/capture.h"
#include "daemon/control/budget.h"
#include "daemon/control/statistics.h"
#include "daemon/control/turn_statistics.h"
#include "daemon/store/recording.h"
#include "daemon/store/state_dir.h"
#include "daemon/triggers/triggers.h"

/* What a session records with. */
typedef struct SessionContext {
    Capture *capture; /* NULL while no session is live */
    Store *store;
    StateDir *states;
    Snapshots *snapshots;
    WaitPatterns patterns; /* interned, since sessions compare and keep them */
    bool forbids_probes;
} SessionContext;

typedef struct Session {
    /* What was asked for, which outlasts the daemon. */
    char *name;
    SessionOptions options;
    GArray *pids;
    User owner;
    bool from_config;
    uint64_t start_ns;
    int64_t start_wall_ns;
    uint64_t samples; /* counted only towards max_samples */

    bool has_run; /* in this daemon, so the figures below mean something */
    RecordingCounts counts;
    Statistics statistics;
    TurnStatistics turns;
    TriggerCounts trigger_counts; /* as it ended */
    Budget budget;
    double overhead_percent;
    uint64_t events_per_second;
    bool is_unsaved;
    bool is_held;           /* its process has yet to be released into its program */
    bool began_history;     /* nothing was kept under its name before */
    uint64_t saved_changes; /* its subscription's process_changes when it was last saved */
    struct {
        uint64_t events;
        uint64_t switches;
        uint64_t work;
        uint64_t probe_hits;
        uint64_t probe_work;
    } reviewed; /* the totals at the last review */

    json_t *probe_problems; /* as it ended, or NULL */
    ProbeUsage probe_usage; /* as it ended */

    /* These are NULL unless it is live. */
    Capture *capture;
    Recording *recording;
    Triggers *triggers;
    Subscription subscription;
} Session;

/* Takes what `options` holds. */
Session *session_new(const char *name, SessionOptions *options, GArray *pids, User owner);
void session_free(Session *session);

bool session_start(Session *session, const SessionContext *context, GError **error);

/* Takes up a session of an earlier daemon, on those of its ProcessIds that are still there. */
bool session_resume(Session *session, const SessionContext *context, const GArray *processes,
                    bool paused, GError **error);

/* These act at the time that capture has reached. */
void session_end(Session *session);
void session_suspend(Session *session); /* for a later daemon to resume */
bool session_set_paused(Session *session, bool paused, GError **error);
bool session_set_freq(Session *session, uint64_t freq, GError **error);
void session_flush(Session *session);
uint64_t session_mark(Session *session, const TraceTopic *remark); /* returns that time */

/* What recording as a whole did and cost since the last review. */
typedef struct Review {
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    uint64_t work;
    bool forbids_probes;
} Review;

/* Works out the session's rate and its part of the cost, and sheds or recovers accordingly. */
void session_review(Session *session, const Review *review);

bool session_is_live(const Session *session);
bool session_is_rule(const Session *session);
bool session_records(const Session *session, pid_t pid);

/* Whether its time is up or, unless it is a rule, its processes have all gone. */
bool session_is_over(const Session *session);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)
