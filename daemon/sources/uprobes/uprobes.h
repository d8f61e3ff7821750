/*
 * Keeps uprobes in the processes that subscriptions record: in each file that they map now or
 * later, and in no other process. A source says what it wants probed and by which BPF programs.
 */
#pragma once

#include "daemon/kernel/kernel.h"
#include "daemon/sources/uprobes/probe_usage.h"
#include "daemon/stacks/resolver.h"
#include "daemon/targets/thread_table.h"
#include "lib/symbols/probe_sites.h"

typedef struct Uprobes Uprobes;

typedef struct ProbeRequest {
    Subscription *subscription;
    const char *option; /* as the user wrote it, for messages: "--span" */
    SiteSearch search;
    const char *pattern;
    const char *programs[SITE_ROLE_COUNT]; /* of UPROBE_PROGRAM(); a role with none is not probed */
    uint16_t tag;                          /* for the programs: see COOKIE_TAG */
    bool is_optional;                      /* so it is no problem if nothing matches */
} ProbeRequest;

/* It borrows all three. */
Uprobes *uprobes_new(Kernel *kernel, const ThreadTable *threads, const Resolver *resolver);
void uprobes_free(Uprobes *uprobes);

/* Copies the request. Its probes are out while the subscription is paused or sheds them. */
void uprobes_add(Uprobes *uprobes, const ProbeRequest *asked);
void uprobes_remove(Uprobes *uprobes, const Subscription *subscription);

/* NULL if the subscription has made no request. */
ProbeUsage *uprobes_usage(const Uprobes *uprobes, const Subscription *subscription);

/* Of what the process has mapped before its next exec, only this range is to be probed. */
void uprobes_set_preview(Uprobes *uprobes, const Subscription *subscription, pid_t pid,
                         uint64_t start, uint64_t size);

void uprobes_note_mapping(Uprobes *uprobes, pid_t pid);

/* Catches up with the thread table and the subscriptions. It is cheap if neither has changed. */
void uprobes_review(Uprobes *uprobes);

/* Call now and then: it finds the probes that ended with the thread that they were bound to. */
void uprobes_tidy(Uprobes *uprobes);

/* Brings each ProbeUsage's hits up to date. */
void uprobes_count_hits(Uprobes *uprobes);

bool uprobes_are_wanted(const Uprobes *uprobes);

/* Whether files are being searched or probes attached, so that another review is due soon. */
bool uprobes_are_busy(const Uprobes *uprobes);

/* What a cookie stands for. */
typedef struct ProbeHit {
    const ProbeRequest *request;
    ProbeUsage *usage;
    const ProbeSite *site;
    const struct probe_argument *arguments;
    const TraceTopic *topic; /* the site's name */
    uint32_t attachment;     /* differs after any break in the probing of this file and process */
} ProbeHit;

/* False if the probe has been given up, or was meant for another process. */
bool uprobes_identify(const Uprobes *uprobes, uint64_t cookie, pid_t pid, ProbeHit *hit);

/* An array of sentences: what matches nothing so far, and what has been refused. */
json_t *uprobes_problems(const Uprobes *uprobes, const Subscription *subscription);

/* Fails if a request has no probe because it was refused or, with `needs_match`, at all. */
bool uprobes_check(const Uprobes *uprobes, const Subscription *subscription, bool needs_match,
                   GError **error);
