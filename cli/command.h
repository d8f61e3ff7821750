/*
 * What a command of dial9ctl is, and how it reads its arguments.
 *
 * A command's `run` adds its options, calls invocation_parse(), and prints its result to stdout.
 * main() prints the error, chooses the exit status, and sees to it that stdout was written.
 */
#pragma once

#include "lib/config/option.h"
#include "lib/protocol.h"

#define ANY_NUMBER G_MAXUINT

typedef struct Invocation Invocation;

typedef struct Command {
    const char *name;
    const char *arguments; /* as --help shows them; NULL for none */
    unsigned min_arguments, max_arguments;
    const char *summary; /* one line, for the list of commands */
    const char *details; /* further lines for --help, or NULL */
    const char *example;
    bool prints_result;  /* the command takes --json */
    bool runs_program;   /* the command's options end at its first argument */
    bool has_own_daemon; /* options that need the service are not offered */
    bool (*run)(Invocation *invocation, GError **error);
} Command;

struct Invocation {
    const Command *command;
    char **words;    /* the command's name and what follows it */
    GArray *options; /* of GOptionEntry */
    const Option *option_table;

    /* Set by invocation_parse(). */
    char **arguments; /* the words that are not options, ending in NULL */
    unsigned argument_count;
    char *socket_path;
    bool json;
    json_t *request; /* holds the options of option_table that were given */

    int exit_status; /* what dial9ctl exits with if `run` returns true */
};

Invocation invocation_make(const Command *command, char **words, const char *socket_path);
void invocation_clear(Invocation *invocation);

/* `entries` ends with {0}. Strings arrive as the bytes typed, and the caller frees them. */
void invocation_add_options(Invocation *invocation, const GOptionEntry *entries);

/* Adds the session option with this flag, or for NULL all that the command can offer. */
void invocation_add_session_options(Invocation *invocation, const char *flag);

/* Adds every option of `table`. A command has either these or session options. */
void invocation_add_option_table(Invocation *invocation, const Option *table);

/* After --help it returns false and sets no error: return that from `run` like any failure. */
bool invocation_parse(Invocation *invocation, GError **error);

bool pid_parse(const char *text, pid_t *pid, GError **error);

/* Reads --top. Leaves `top` alone if `text` is NULL. */
bool top_parse(const char *text, unsigned *top, GError **error);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Invocation, invocation_clear)
