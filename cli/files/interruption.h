/* Removes half-written output when a signal ends the command. */
#pragma once

/* For a command that has no other use for SIGINT, SIGTERM and SIGHUP. */
void interruption_watch(void);

/* Notes a temporary file or directory, if signals are watched. The latest is removed first. */
void interruption_removes(const char *path);
