/* What /proc says of processes. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct ProcessStatus {
    pid_t pid; /* of the process, if a thread's id was asked about */
    pid_t parent;
    bool is_kernel_thread;
    char name[64];
} ProcessStatus;

typedef struct User {
    uid_t uid;
    gid_t gid;
} User;

/* The text of /proc/ID/NAME, or NULL. */
char *procfs_read(pid_t id, const char *name);

/* `pid`, or another of its threads if the main one has exited and left its /proc entry hollow. */
pid_t process_live_thread(pid_t pid);

bool procfs_status(pid_t id, ProcessStatus *status, GError **error);

/* Refuses what is not a process that can be recorded, and says why. */
bool procfs_check_target(pid_t pid, ProcessStatus *status, GError **error);

/* Refuses a process that the user could not ptrace. Root may have any. */
bool procfs_check_access(pid_t pid, const User *user, GError **error);

/* The last part of its executable's path, or NULL. */
char *procfs_executable_name(pid_t pid);

/* Every process but kernel threads, the daemon and its worker, as ProcessStatus. */
GArray *procfs_processes(void);

/* The number after "KEY:" in a file laid out like /proc/PID/status; 0 if it is not there. */
uint64_t procfs_number(const char *text, const char *key);

/* Opens the file behind an O_PATH descriptor, or returns -1. */
int reopen_for_reading(int handle);
