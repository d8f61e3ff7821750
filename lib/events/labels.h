/* Reads a process's labels. Each result is a new string, or NULL. */
#pragma once

#include "lib/events/model.h"

/* The process may be NULL. An empty value counts as none. */
char *process_label(const TraceProcess *process, const char *key);

/* Whether or not the process is recorded. */
char *process_cgroup(const TraceProcess *process);
