/* A dial9d of this process's own, in a temporary directory. It ends when this process does. */
#pragma once

#include "lib/base/error.h"

typedef struct PrivateDaemon PrivateDaemon;

/* Returns once the daemon listens. Its errors and warnings go to stderr. */
PrivateDaemon *private_daemon_start(GError **error);

/* Stops the daemon, and deletes its directory unless that is to be kept. */
void private_daemon_free(PrivateDaemon *daemon);

const char *private_daemon_socket(const PrivateDaemon *daemon);

/* The descriptor becomes readable when the daemon has ended. */
int private_daemon_pidfd(const PrivateDaemon *daemon);

/* Keeps the directory if the session has segments in it, and returns where they are; else NULL. */
char *private_daemon_keep_session(PrivateDaemon *daemon, const char *session);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PrivateDaemon, private_daemon_free)
