/* The inside of Uprobes, which uprobes.c, file_uprobes.c and probe_problems.c share. */
#pragma once

#include "daemon/sources/uprobes/site_finder.h"
#include "daemon/sources/uprobes/uprobe_attacher.h"
#include "daemon/sources/uprobes/uprobes.h"

/* Where a process that is about to call exec has mapped the files that it will then run. */
typedef struct Preview {
    uint64_t space;
    uint64_t start;
    uint64_t size;
} Preview;

/* What the requests of one subscription share. */
typedef struct Account {
    uint32_t index;        /* in the map `probe_hits`, and in its probes' cookies */
    uint64_t counted_hits; /* that map's count when it was last added to `usage` */
    ProbeUsage usage;
    Preview preview;
} Account;

typedef struct Request {
    ProbeRequest asked;
    char *pattern;
    Account *account;
    GHashTable *files;     /* File by Module */
    GHashTable *processes; /* Probed by pid */
    uint64_t seen_changes; /* the subscription's process_changes at the last review */
    bool is_on;
    bool has_searched;
    bool has_matched;
    char *refusal; /* why a file or process was last left out, or NULL */
} Request;

/* What one request finds in one file. */
typedef struct File {
    Request *request;
    Module *module;
    ModulePlace place;
    bool is_searched;
    bool is_overwritten;
    bool has_writer;   /* it was opened for writing, and is left alone until the next tidying */
    ProbeSites *sites; /* NULL if there are none */
    const TraceTopic **topics;
} File;

/* What one request has in one process. */
typedef struct Probed {
    uint64_t born_ns;
    pid_t thread;            /* to which its probes are bound; 0 until the first */
    bool has_new_files;      /* it has mapped files that are new, or not searched yet */
    GHashTable *attachments; /* FileUprobes by File */
} Probed;

/* The probes of one file in one process. */
typedef struct FileUprobes {
    Uprobes *uprobes;
    File *file;
    pid_t pid;
    uint32_t id;
    unsigned probe_count;
    AttachJob *job; /* NULL if the probes were refused, or have been taken out */
} FileUprobes;

struct Uprobes {
    Kernel *kernel;
    const ThreadTable *threads;
    const Resolver *resolver;
    GPtrArray *requests;
    GHashTable *attachments; /* FileUprobes by id */
    uint32_t last_id;
    GQueue attaching; /* of FileUprobes, in the order in which they will be done */
    GQueue unsearched;
    SiteFinder *finder; /* NULL while there is nothing to search */
    File *searched;     /* under search now; NULL also if its request has gone meanwhile */
    bool is_searching;
    bool needs_review;

    guint lease_signal;
    GHashTable *accounts; /* Account by Subscription */
    uint32_t last_account_index;
};

static inline void refuse(Request *request, const File *file, const char *reason)
{
    g_free(request->refusal);
    request->refusal = g_strdup_printf("%s: %s", module_path(file->module), reason);
}
