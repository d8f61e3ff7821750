/* Fetches debug files, by build id, from the debuginfod servers that DEBUGINFOD_URLS lists. */
#pragma once

typedef struct DebugServer DebugServer;

/* Returns NULL if DEBUGINFOD_URLS lists no server. */
DebugServer *debug_server_new(void);
void debug_server_free(DebugServer *server);

/*
 * The path of a copy in libdebuginfod's cache, or NULL. The first failure other than "not found" is
 * warned of, and nothing is asked after it.
 */
char *debug_server_fetch(DebugServer *server, const char *build_id);
