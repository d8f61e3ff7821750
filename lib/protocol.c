#include "lib/protocol.h"

#include "lib/base/text.h"

#include <sys/socket.h>

static const char *const code_names[] = {
    [ERROR_FAILED] = "failed",           [ERROR_USAGE] = "usage", [ERROR_NOT_FOUND] = "not_found",
    [ERROR_DENIED] = "denied",           [ERROR_LIMIT] = "limit", [ERROR_CORRUPT] = "corrupt",
    [ERROR_UNSUPPORTED] = "unsupported",
};

const char *protocol_socket_path(const char *given)
{
    const char *path = given ? given : g_getenv("DIAL9_SOCKET");
    return path && *path ? path : "/run/dial9/dial9d.sock";
}

bool protocol_socket_address(const char *path, struct sockaddr_un *address, GError **error)
{
    if (strlen(path) >= sizeof address->sun_path)
        return fail(error, ERROR_USAGE, "the socket path %s is too long; use at most %zu bytes",
                    path, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_strlcpy(address->sun_path, path, sizeof address->sun_path);
    return true;
}

json_t *protocol_error_reply(const GError *error)
{
    ErrorCode code = error->domain == DIAL9_ERROR ? (ErrorCode)error->code : ERROR_FAILED;
    return json_pack("{s:i, s:b, s:{s:s, s:o}}", "version", PROTOCOL_VERSION, "ok", false, "error",
                     "code", code_names[code], "message", text_json(error->message));
}

bool protocol_check_reply(const json_t *reply, GError **error)
{
    if (json_is_true(json_object_get(reply, "ok")))
        return true;

    const json_t *failure = json_object_get(reply, "error");
    const char *name = json_string_value(json_object_get(failure, "code"));
    const char *message = json_string_value(json_object_get(failure, "message"));
    ErrorCode code = ERROR_FAILED;
    for (size_t i = 0; i < G_N_ELEMENTS(code_names); i++)
        if (g_strcmp0(name, code_names[i]) == 0)
            code = (ErrorCode)i;
    return fail(error, code, "%s", message ? message : "the reply is not from dial9d");
}
