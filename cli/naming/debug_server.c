#include "cli/naming/debug_server.h"

#include "cli/terminal/output.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <unistd.h>

struct DebugServer {
    debuginfod_client *client; /* NULL after a failure */
};

/* The library takes its limits from the environment. By default a silent server costs it 270 s. */
static const char *const default_limits[][2] = {
    {"DEBUGINFOD_TIMEOUT", "10"},
    {"DEBUGINFOD_MAXTIME", "120"},
    {"DEBUGINFOD_RETRY_LIMIT", "0"},
};

static void give_up(DebugServer *server, int error_number)
{
    output_warning("cannot fetch debug files: %s; some frames may lack names. Check "
                   "DEBUGINFOD_URLS, or unset it",
                   error_number == ETIME ? "the server took too long" : g_strerror(error_number));
    g_clear_pointer(&server->client, debuginfod_end);
}

DebugServer *debug_server_new(void)
{
    const char *urls = g_getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !urls[strspn(urls, " ")])
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(default_limits); i++)
        g_setenv(default_limits[i][0], default_limits[i][1], false);

    DebugServer *server = g_new(DebugServer, 1);
    if (!(server->client = debuginfod_begin()))
        give_up(server, ENOMEM);
    return server;
}

void debug_server_free(DebugServer *server)
{
    if (server && server->client)
        debuginfod_end(server->client);
    g_free(server);
}

char *debug_server_fetch(DebugServer *server, const char *build_id)
{
    if (!server->client)
        return NULL;
    const unsigned char *hex = (const unsigned char *)build_id;
    char *path = NULL;
    int result = debuginfod_find_debuginfo(server->client, hex, 0, &path);
    /* To a server, a binary that has symbols and no DWARF is only an executable. */
    if (result == -ENOENT)
        result = debuginfod_find_executable(server->client, hex, 0, &path);
    if (result >= 0)
        close(result);
    else if (result != -ENOENT)
        give_up(server, -result);
    return path;
}
