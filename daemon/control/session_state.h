/* Keeps each session in DIR/state/NAME.json, so that the next daemon can take it up. */
#pragma once

#include "daemon/control/session.h"

typedef struct SessionState {
    Session *session; /* not started */
    bool was_live;
    bool was_paused;
    GArray *processes; /* of ProcessId; none after a reboot */
} SessionState;

bool session_state_write(const Store *store, Session *session, GError **error);
void session_state_remove(const Store *store, const char *name);

/* The names of the saved sessions. */
GStrv session_state_list(const Store *store);
bool session_state_read(const Store *store, const char *name, SessionState *saved, GError **error);
void session_state_clear(SessionState *saved);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionState, session_state_clear)
