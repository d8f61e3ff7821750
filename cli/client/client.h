/* dial9ctl's end of the control socket (docs/protocol.md). Each call has its own connection. */
#pragma once

#include "lib/protocol.h"

#include <stdint.h>
#include <stdio.h>

/* Sends a command with these fields, which may be NULL. Returns the reply if it is a success. */
json_t *client_request(const char *socket_path, const char *command, json_t *fields,
                       GError **error);

/*
 * Copies a session's trace into an unlinked temporary file, and returns its descriptor, at offset
 * 0, or -1. A `last_ns` of 0 asks for all of it. `end_ns`, if not NULL, gets the session's end.
 */
int client_spool_session(const char *socket_path, const char *session, uint64_t last_ns,
                         uint64_t *end_ns, GError **error);

/* Copies all of a session's trace to a stream. A failed write ends it, and is left in ferror(). */
bool client_copy_session(const char *socket_path, const char *session, FILE *stream,
                         uint64_t *bytes, GError **error);

/* A field of a reply; 0 or "" if there is none. */
uint64_t reply_count(const json_t *object, const char *field);
const char *reply_text(const json_t *object, const char *field);

/* The kinds of loss that the daemon has had, with their counts; NULL if none. */
char *reply_losses(const json_t *daemon);

/* What a session is shedding now; NULL if nothing. */
const char *reply_shedding(const json_t *session);

/* Says what of a session's uprobes is missing, if anything. */
void reply_warn_of_probes(const json_t *session);

/* Prints a reply for --json, after taking out the fields that only the protocol needs. */
void reply_print_json(json_t *reply);
