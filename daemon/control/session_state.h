/* Keeps each session in DIR/state/NAME.json, so that the next daemon can take it up. */
#pragma once

#include "daemon/control/session.h"

typedef struct SessionState {
    Session *session; /* not started */
    bool was_live;
    bool was_paused;
    GArray *processes; /* of ProcessId; none after a reboot */
} SessionState;

/* The file is written in the background. */
void session_state_write(const SessionContext *context, Session *session);

/* It blocks, so it is for the daemon's start. */
bool session_state_read(const SessionContext *context, const char *name, SessionState *saved,
                        GError **error);
void session_state_clear(SessionState *saved);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionState, session_state_clear)
