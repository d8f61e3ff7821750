/*
 * A command that has its PID but has not yet been executed, so that a session can be attached
 * before its first instruction. It inherits the signal settings and descriptors of the moment of
 * the fork.
 */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

typedef struct HeldCommand HeldCommand;

HeldCommand *held_command_fork(char **arguments, GError **error);

/* A command that was not released never runs. */
void held_command_free(HeldCommand *command);

pid_t held_command_pid(const HeldCommand *command);

/* Returns once the command is executed. The code is ERROR_NOT_FOUND if there is no such program. */
bool held_command_release(HeldCommand *command, GError **error);

/* Waits for a released command to end, and returns its status as a shell would give it. */
int held_command_wait(HeldCommand *command);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeldCommand, held_command_free)
