/* What both ends of the control socket share. The commands are in docs/protocol.md. */
#pragma once

#include "lib/base/error.h"

#include <jansson.h>
#include <sys/un.h>

#define PROTOCOL_VERSION 1
#define PROTOCOL_MAX_REQUEST_BYTES 65536

/* The path given, if not NULL; else $DIAL9_SOCKET; else the default. */
const char *protocol_socket_path(const char *given);
bool protocol_socket_address(const char *path, struct sockaddr_un *address, GError **error);

json_t *protocol_error_reply(const GError *error);

/* Turns a reply that reports a failure back into an error. */
bool protocol_check_reply(const json_t *reply, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
