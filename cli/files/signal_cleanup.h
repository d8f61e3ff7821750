/* Removes half-written output when a signal ends the command. */
#pragma once

/* For a command that has no other use for SIGINT, SIGTERM and SIGHUP. */
void signal_cleanup_start(void);

/* Notes a temporary file or directory, if signals are watched. The latest is removed first. */
void signal_cleanup_add(const char *path);
