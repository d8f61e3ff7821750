/* Removes half-written output when a signal ends the command. */
#pragma once

/* Handles SIGINT, SIGTERM and SIGHUP, for a command that has no other use for them. */
void signal_cleanup_start(void);

/* Has a signal remove this file or directory, if cleanup was started. The latest goes first. */
void signal_cleanup_add(const char *path);

/* Removes the added paths now. It is safe in a signal handler. */
void signal_cleanup_run(void);
