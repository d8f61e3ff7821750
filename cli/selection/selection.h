/* What a reading command was asked to read: a SOURCE, a window of it, and some of its threads. */
#pragma once

#include "cli/naming/namer.h"
#include "cli/selection/filter.h"
#include "cli/selection/wall_time.h"
#include "lib/trace/replay.h"

#define SOURCE_HELP                                                                                \
    "SOURCE is a trace file, a directory of segments, or the name of a session or snapshot."

typedef struct Selection {
    char *last;
    char *since;
    char *until;
    char *at;
    ThreadFilter filter;
    Namer namer;
    uint64_t lead_in_ns; /* how much of a session to copy from before the window */

    /* Set by selection_open(). */
    TraceReader *reader;
    TimeSpan asked; /* it may reach outside the source; an open end is INT64_MIN or INT64_MAX */
    TraceWindow window;
    DigestedTime digested;
    bool is_file; /* and so was meant to be complete, unlike what a daemon is writing */
    const char *unusual_socket; /* which a further command needs to find the source, or NULL */
} Selection;

/* The selection starts zeroed. Add either set of options before invocation_parse(). */
void selection_add_options(Selection *selection, Invocation *invocation);
void selection_add_source_options(Selection *selection, Invocation *invocation); /* no filters */
void selection_add_at_option(Selection *selection, Invocation *invocation);      /* after either */
void selection_clear(Selection *selection);

/* Opens the source that the first argument names. */
bool selection_open(Selection *selection, const Invocation *invocation, GError **error);
bool selection_open_named(Selection *selection, const char *name, const char *socket_path,
                          GError **error);

/* Narrows `asked`, but not the window, to all the time that an --at stands for. */
bool selection_ask_at(Selection *selection, const char *at, GError **error);

/* Refuses an output path that would replace the trace. */
bool selection_check_output(const Selection *selection, const char *path, GError **error);

/*
 * Replays the chosen threads, and the events that have none. Then warns of what was unreadable, and
 * of the time that a consumer has missed by taking no digests.
 */
void selection_replay(Selection *selection, const TraceConsumer *consumer);
void selection_warn_of_faults(const Selection *selection);

/* The same without the warnings, for a second reading. Returns whether any thread matched. */
bool selection_replay_quietly(Selection *selection, const TraceConsumer *consumer);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_clear)
