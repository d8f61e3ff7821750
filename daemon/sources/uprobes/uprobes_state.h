/* The inside of Uprobes, which uprobes.c, plots.c and probe_problems.c share. */
#pragma once

#include "daemon/sources/uprobes/site_finder.h"
#include "daemon/sources/uprobes/uprobe_attacher.h"
#include "daemon/sources/uprobes/uprobes.h"

typedef struct Request {
    ProbeRequest asked;
    char *pattern;
    uint32_t account;
    GHashTable *files;     /* File by Module */
    GHashTable *processes; /* Probed by pid */
    uint64_t seen_changes; /* of the subscription's processes */
    bool is_on;
    bool has_searched;
    bool has_matched;
    char *refusal; /* the latest */
} Request;

/* What one request finds in one file. */
typedef struct File {
    Request *request;
    Module *module;
    ModulePlace place;
    bool is_searched;
    ProbeSites *sites; /* NULL if there are none */
    const TraceTopic **topics;
} File;

typedef struct Probed {
    uint64_t born_ns;
    pid_t thread;       /* to which its probes are bound; 0 until the first */
    bool has_new_files; /* or some that were not searched yet */
    GHashTable *plots;  /* Plot by File */
} Probed;

/* The probes of one file in one process. */
typedef struct Plot {
    Uprobes *uprobes;
    const File *file;
    pid_t pid;
    uint32_t id;
    unsigned probe_count;
    Planting *planting; /* NULL if it was refused */
} Plot;

struct Uprobes {
    Targets *targets;
    GPtrArray *requests;
    GHashTable *plots; /* by id */
    uint32_t last_id;
    GQueue planting; /* of Plot, in the order in which they will be done */
    GQueue unsearched;
    SiteFinder *finder; /* NULL while there is nothing to search */
    File *searched;     /* NULL too if its request has gone meanwhile */
    bool is_searching;
    bool needs_review;
    struct {
        Subscription *subscription;
        uint64_t hits; /* when they were last passed on to it */
    } accounts[PROBE_ACCOUNTS];
    uint32_t last_account;
};

static inline void refuse(Request *request, const File *file, const char *reason)
{
    g_free(request->refusal);
    request->refusal = g_strdup_printf("%s: %s", module_path(file->module), reason);
}
