#include "cli/client/client.h"

#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <fcntl.h>
#include <sys/socket.h>

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
#define MAX_REPLY_BYTES (64 << 20)
#define CHUNK_BYTES 65536

typedef struct Connection {
    const char *path;
    int fd;
    uint64_t timeout_ns; /* limits a wait without progress, not a whole exchange */
    GString *received;   /* bytes that have arrived and are not parsed yet */
} Connection;

static void connection_free(Connection *connection)
{
    fd_close(&connection->fd);
    g_string_free(connection->received, true);
    g_free(connection);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_free)

/* Explains the errno of a call on the socket. */
static bool fail_socket(const Connection *connection, GError **error)
{
    const char *path = connection->path;
    switch (errno) {
    case ENOENT:
        return fail(error, ERROR_FAILED,
                    "dial9d is not running: there is no socket at %s; start it with 'sudo "
                    "systemctl start dial9d', or use 'dial9ctl record', which needs no service",
                    path);
    case ECONNREFUSED:
        return fail(error, ERROR_FAILED,
                    "dial9d is not running: nothing listens on %s; see why it stopped with "
                    "'journalctl -u dial9d', and start it with 'sudo systemctl start dial9d'",
                    path);
    case EACCES:
    case EPERM:
        return fail(
            error, ERROR_DENIED,
            "cannot connect to dial9d at %s: permission denied; run this with sudo, or join the "
            "dial9 group with 'sudo usermod -aG dial9 $USER' and log in again",
            path);
    case EAGAIN:
        return fail(error, ERROR_FAILED,
                    "dial9d at %s did not answer within %s; see whether it is stopped or "
                    "overloaded, or wait longer with DIAL9_TIMEOUT=5m",
                    path, duration_text(connection->timeout_ns).text);
    case ECONNRESET:
        return fail(error, ERROR_FAILED,
                    "dial9d at %s hung up before it had answered; see why with 'journalctl -u "
                    "dial9d'",
                    path);
    default:
        return fail_errno(error, "cannot talk to dial9d at %s", path);
    }
}

static bool connection_open(Connection *connection, GError **error)
{
    const char *timeout_text = g_getenv("DIAL9_TIMEOUT");
    if (timeout_text && !duration_parse(timeout_text, &connection->timeout_ns, error)) {
        g_prefix_error(error, "bad DIAL9_TIMEOUT: ");
        return false;
    }
    struct sockaddr_un address;
    if (!protocol_socket_address(connection->path, &address, error))
        return false;

    struct timeval timeout = {.tv_sec = connection->timeout_ns / NS_PER_S,
                              .tv_usec = connection->timeout_ns % NS_PER_S / NS_PER_US};
    int fd = connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* The timeout for sending also bounds a connect to a full backlog. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return fail_socket(connection, error);
    return true;
}

static bool send_line(Connection *connection, const char *line, GError **error)
{
    while (*line) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(connection->fd, line, strlen(line), MSG_NOSIGNAL));
        /* A daemon that turns a client away may have said why before it hung up. */
        if (sent < 0)
            return errno == EPIPE || fail_socket(connection, error);
        line += sent;
    }
    return true;
}

static bool receive_more(Connection *connection, GError **error)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = TEMP_FAILURE_RETRY(recv(connection->fd, chunk, sizeof chunk, 0));
    if (length == 0)
        errno = ECONNRESET;
    if (length <= 0)
        return fail_socket(connection, error);
    g_string_append_len(connection->received, chunk, length);
    return true;
}

static bool receive_reply(Connection *connection, json_t **reply, GError **error)
{
    GString *received = connection->received;
    const char *end = NULL;
    while (!end && received->len < MAX_REPLY_BYTES) {
        size_t searched = received->len;
        if (!receive_more(connection, error))
            return false;
        end = memchr(received->str + searched, '\n', received->len - searched);
    }

    g_autoptr(json_t) parsed = end ? json_loadb(received->str, end - received->str, 0, NULL) : NULL;
    if (!json_is_boolean(json_object_get(parsed, "ok")))
        return fail(error, ERROR_FAILED,
                    "what answers on %s is not dial9d; check the socket's path", connection->path);
    g_string_erase(received, 0, end + 1 - received->str);
    if (!protocol_check_reply(parsed, error))
        return false;
    *reply = g_steal_pointer(&parsed);
    return true;
}

static char *request_line(const char *command, json_t *fields, GError **error)
{
    g_autoptr(json_t) request =
        json_pack("{s:i, s:s}", "version", PROTOCOL_VERSION, "command", command);
    if (fields)
        json_object_update(request, fields);
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    if (strlen(text) < PROTOCOL_MAX_REQUEST_BYTES)
        return g_strconcat(text, "\n", NULL);
    fail(error, ERROR_LIMIT, "the request is longer than %s; split it into several commands",
         size_text(PROTOCOL_MAX_REQUEST_BYTES).text);
    return NULL;
}

/* Returns the connection, for the bytes that follow some replies. */
static Connection *exchange(const char *socket_path, const char *command, json_t *fields,
                            json_t **reply, GError **error)
{
    g_autoptr(Connection) connection = g_new(Connection, 1);
    *connection = (Connection){.path = socket_path,
                               .fd = -1,
                               .timeout_ns = DEFAULT_TIMEOUT_NS,
                               .received = g_string_new(NULL)};
    g_autofree char *line = request_line(command, fields, error);
    if (!line || !connection_open(connection, error) || !send_line(connection, line, error) ||
        !receive_reply(connection, reply, error))
        return NULL;
    return g_steal_pointer(&connection);
}

json_t *client_request(const char *socket_path, const char *command, json_t *fields, GError **error)
{
    json_t *reply = NULL;
    g_autoptr(Connection) connection = exchange(socket_path, command, fields, &reply, error);
    return connection ? reply : NULL;
}

/* Returns the reply that came before the trace. */
static json_t *read_session(const char *socket_path, const char *session, uint64_t last_ns,
                            FILE *stream, GError **error)
{
    g_autoptr(json_t) fields = json_pack("{s:o, s:o*}", "session", text_json(session), "last_ns",
                                         last_ns ? json_integer((json_int_t)last_ns) : NULL);
    g_autoptr(json_t) reply = NULL;
    g_autoptr(Connection) connection = exchange(socket_path, "read", fields, &reply, error);
    if (!connection)
        return NULL;

    GString *received = connection->received;
    for (uint64_t left = reply_count(reply, "bytes"); left > 0 && !ferror(stream);) {
        if (received->len == 0 && !receive_more(connection, error))
            return NULL;
        left -= fwrite(received->str, 1, MIN(received->len, left), stream);
        g_string_truncate(received, 0);
    }
    return g_steal_pointer(&reply);
}

bool client_copy_session(const char *socket_path, const char *session, FILE *stream,
                         uint64_t *bytes, GError **error)
{
    g_autoptr(json_t) reply = read_session(socket_path, session, 0, stream, error);
    if (reply)
        *bytes = reply_count(reply, "bytes");
    return reply != NULL;
}

static int fail_spool(GError **error)
{
    fail_errno(error, "cannot keep a copy of the trace in %s (TMPDIR names another place)",
               g_get_tmp_dir());
    return -1;
}

int client_spool_session(const char *socket_path, const char *session, uint64_t last_ns,
                         uint64_t *end_ns, GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "dial9-XXXXXX", NULL);
    AUTO_FD int fd = mkostemp(path, O_CLOEXEC);
    FILE *stream = fd >= 0 && unlink(path) == 0 ? fdopen(dup(fd), "w") : NULL;
    if (!stream)
        return fail_spool(error);

    g_autoptr(json_t) reply = read_session(socket_path, session, last_ns, stream, error);
    bool written = !ferror(stream);
    written &= fclose(stream) == 0;
    if (!reply)
        return -1;
    if (!written || lseek(fd, 0, SEEK_SET) < 0)
        return fail_spool(error);
    if (end_ns)
        *end_ns = reply_count(reply, "end_ns");
    return g_steal_fd(&fd);
}

uint64_t reply_count(const json_t *object, const char *field)
{
    return (uint64_t)json_integer_value(json_object_get(object, field));
}

const char *reply_text(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

char *reply_losses(const json_t *daemon)
{
    GString *text = g_string_new(NULL);
    json_t *losses = json_object_get(daemon, "losses");
    const char *kind;
    const json_t *count;
    json_object_foreach (losses, kind, count)
        if (json_integer_value(count))
            g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", kind,
                                   count_text(reply_count(losses, kind)).text);
    return g_string_free(text, text->len == 0);
}

const char *reply_shedding(const json_t *session)
{
    const char *level = reply_text(json_object_get(session, "overhead"), "shedding");
    bool is_recording = g_str_equal(reply_text(session, "state"), "recording");
    return is_recording && *level && !g_str_equal(level, "nothing") ? level : NULL;
}

void reply_print_json(json_t *reply)
{
    json_object_del(reply, "version");
    json_object_del(reply, "ok");
    output_json(reply);
}

void reply_warn_of_probes(const json_t *session)
{
    const json_t *probes = json_object_get(session, "probes");
    const json_t *problems = json_object_get(probes, "problems");
    const char *name = reply_text(session, "name");
    for (size_t i = 0; i < json_array_size(problems); i++)
        output_warning("session %s: %s", name,
                       json_string_value(json_array_get(problems, i)) ?: "");
    if (json_is_true(json_object_get(probes, "off")))
        output_warning(
            "session %s is without its probes, because of --max-overhead or forbid-probes", name);
    if (reply_count(probes, "unpaired_calls"))
        output_warning("session %s has no span for %s calls that were not seen to return", name,
                       count_text(reply_count(probes, "unpaired_calls")).text);
}
