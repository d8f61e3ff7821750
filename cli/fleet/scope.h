/* The part of the fleet, and of time, that a question is about. */
#pragma once

#include "cli/command.h"
#include "cli/selection/wall_time.h"
#include "lib/trace/reader_clock.h"

#define SCOPE_HELP                                                                                 \
    "The window is the last hour, unless one is given. Of a --service, --host or --session\n"      \
    "that is repeated any may match; of labels, all must."

/* It starts zeroed. */
typedef struct Scope {
    char **services;
    char **hosts;
    char **sessions;
    char **labels;
    char *last;
    char *since;
    char *until;

    /* Set by scope_settle(), in Unix time. The end does not belong to it. */
    int64_t since_ns;
    int64_t until_ns;
} Scope;

void scope_add_options(Scope *scope, Invocation *invocation);
bool scope_settle(Scope *scope, GError **error);
void scope_clear(Scope *scope);

/* These are conditions on `digests`, which may stand in a PREWHERE. */

/* The digests that start in the window, copies included. Adjacent windows share none. */
char *scope_with_copies(const Scope *scope);

/* Leaves out copies, unless the scope is a single session, in which nothing can count twice. */
const char *scope_counts(const Scope *scope);

/* scope_with_copies() and scope_counts() together. */
char *scope_starting(const Scope *scope);

/* The digests that count, and may hold a stall that was under way in the window. */
char *scope_touching(const Scope *scope);

/* A clock whose source time is Unix time and ends now, to parse and show the fleet's times. */
const ReaderClock *unix_clock(void);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_clear)
