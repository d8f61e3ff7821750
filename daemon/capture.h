/*
 * Records processes and delivers their events, in time order, to subscriptions. BPF programs are
 * attached for as long as a Capture exists. It runs from the default main context.
 */
#pragma once

#include "daemon/kernel/programs.h"
#include "daemon/sources/uprobes/probe_usage.h"
#include "daemon/stacks/resolver.h"
#include "daemon/stream/counters.h"
#include "daemon/targets/subscription.h"

typedef struct Capture Capture;

/* These outlive a Capture, which adds to them. */
typedef struct CaptureTotals {
    Counters records;
    StackCounters stacks;
    WorkerUsage worker; /* of the captures that have ended */
} CaptureTotals;

typedef void (*CaptureCallback)(void *context);

/* `ticked` runs twice a second, just after a drain. No callback may free the capture. */
Capture *capture_start(const ProgramOptions *options, const char *container_logs,
                       CaptureTotals *totals, CaptureCallback ticked, void *context,
                       GError **error);

/* The same, on a kernel that the caller has made. It takes the kernel, even if it fails. */
Capture *capture_start_on(Kernel *kernel, const char *container_logs, CaptureTotals *totals,
                          CaptureCallback ticked, void *context, GError **error);

/* Fails if the options turn on a source that is for root alone. */
bool capture_check_unprivileged(const SessionOptions *options, GError **error);

/* Every subscription must have been removed. */
void capture_free(Capture *capture);

bool capture_subscribe(Capture *capture, Subscription *subscription, GError **error);

typedef struct ProcessId {
    pid_t pid;
    uint64_t born_ns; /* 0: whichever process has the PID now */
} ProcessId;

bool capture_add_process(Capture *capture, Subscription *subscription, ProcessId process,
                         GError **error);

/* Adds what the subscription's rule selects, and the descendants of all that it has. */
void capture_find_processes(Capture *capture, Subscription *subscription);

/* Delivers an EVENT_FOUND in an unknown state for each of its threads, so their time starts now. */
void capture_announce_threads(Capture *capture, const Subscription *subscription);

/* The processes that the subscription records now, as ProcessId. */
GArray *capture_processes(const Capture *capture, const Subscription *subscription);

/* Applies the subscription's fields, and reports the state of each of its threads anew. */
bool capture_update(Capture *capture, const Subscription *subscription, GError **error);

/* The subscription keeps nothing past `end_ns`, so there it stops being any process's primary. */
void capture_set_end(Capture *capture, Subscription *subscription, uint64_t end_ns);

void capture_unsubscribe(Capture *capture, Subscription *subscription);

bool capture_records(const Capture *capture, const Subscription *subscription, pid_t pid);

/* Of what the process has mapped before its next exec, only this range is to be probed. */
void capture_set_preview(Capture *capture, Subscription *subscription, pid_t pid, uint64_t start,
                         uint64_t size);

ProbeUsage capture_probe_usage(const Capture *capture, const Subscription *subscription);

/* See uprobes.h. Ask after capture_settle(). */
json_t *capture_probe_problems(const Capture *capture, const Subscription *subscription);
bool capture_check_probes(const Capture *capture, const Subscription *subscription,
                          bool needs_match, GError **error);

/* Every event up to this time has been delivered. */
uint64_t capture_time_ns(const Capture *capture);

/* Calls back once everything up to this moment has been delivered. */
void capture_catch_up(Capture *capture, CaptureCallback callback, void *context);

/* The same, but it first waits a while for new threads' states, and for probes to be attached. */
void capture_settle(Capture *capture, CaptureCallback callback, void *context);
bool capture_is_catching_up(const Capture *capture);

typedef struct CaptureStatus {
    size_t signatures[2]; /* by enum stack_side */
    uint64_t map_bytes;
    WorkerUsage worker;
    bool knows_interrupts;
} CaptureStatus;

/* Also brings the totals up to date. */
CaptureStatus capture_status(Capture *capture);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)
