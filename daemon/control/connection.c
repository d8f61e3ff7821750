#include "daemon/control/connection.h"

#include "lib/base/fd.h"

#include <glib-unix.h>

#define STALL_SECONDS 60

struct Connection {
    int fd;
    struct ucred peer;
    ConnectionHandler handler;
    GString *input;
    bool input_ended;
    GString *output;
    size_t output_sent;
    Transfer *transfer;
    Connection **weak_pointer;
    guint watch;
    guint stall_timer;
};

static gboolean hang_up(gpointer context)
{
    Connection *connection = context;
    connection->handler.closed(connection->handler.context, connection);
    return G_SOURCE_REMOVE;
}

static void stop_watching(Connection *connection)
{
    g_clear_handle_id(&connection->watch, g_source_remove);
    g_clear_handle_id(&connection->stall_timer, g_source_remove);
}

static void watch(Connection *connection, GIOCondition condition, GUnixFDSourceFunc callback)
{
    stop_watching(connection);
    connection->watch = g_unix_fd_add(connection->fd, condition, callback, connection);
    connection->stall_timer = g_timeout_add_seconds(STALL_SECONDS, hang_up, connection);
}

static void refuse(Connection *connection, const GError *error)
{
    g_autoptr(json_t) reply = protocol_error_reply(error);
    connection_reply(connection, reply);
}

static void handle_line(Connection *connection, size_t length)
{
    json_error_t problem;
    g_autoptr(json_t) request = json_loadb(connection->input->str, length, 0, &problem);
    g_string_erase(connection->input, 0, (gssize)MIN(length + 1, connection->input->len));
    if (json_is_object(request)) {
        stop_watching(connection);
        connection->handler.requested(connection->handler.context, connection, request);
        return;
    }
    g_autoptr(GError) error = NULL;
    fail(&error, ERROR_USAGE, "a request is a JSON object on one line: %s",
         request ? "this is an array" : problem.text);
    refuse(connection, error);
}

/* Handles a request if there is one, and returns false if more input is needed. */
static bool handle_input(Connection *connection)
{
    GString *input = connection->input;
    const char *newline = memchr(input->str, '\n', input->len);
    size_t length = newline ? (size_t)(newline - input->str) : input->len;
    if (length > PROTOCOL_MAX_REQUEST_BYTES) {
        g_autoptr(GError) error = NULL;
        fail(&error, ERROR_LIMIT, "a request is at most %d bytes", PROTOCOL_MAX_REQUEST_BYTES);
        g_string_truncate(input, 0);
        connection->input_ended = true;
        refuse(connection, error);
    } else if (newline || (connection->input_ended && length)) {
        handle_line(connection, length);
    } else if (connection->input_ended) {
        hang_up(connection);
    } else {
        return false;
    }
    return true;
}

static gboolean on_readable(int fd, G_GNUC_UNUSED GIOCondition condition, gpointer context)
{
    Connection *connection = context;
    char bytes[4096];
    ssize_t count = read(fd, bytes, sizeof bytes);
    if (count > 0)
        g_string_append_len(connection->input, bytes, count);
    else if (count == 0 || errno != EAGAIN)
        connection->input_ended = true;
    handle_input(connection);
    return G_SOURCE_CONTINUE;
}

static gboolean on_writable(int fd, GIOCondition condition, gpointer context);

static void carry_on(Connection *connection)
{
    if (connection->output_sent < connection->output->len || connection->transfer)
        watch(connection, G_IO_OUT, on_writable);
    else if (!handle_input(connection))
        watch(connection, G_IO_IN, on_readable);
}

static void on_transferred(void *context, TransferState state)
{
    Connection *connection = context;
    if (state != TRANSFER_MORE)
        g_clear_pointer(&connection->transfer, transfer_free);
    if (state == TRANSFER_FAILED)
        hang_up(connection);
    else
        carry_on(connection);
}

static gboolean on_writable(int fd, G_GNUC_UNUSED GIOCondition condition, gpointer context)
{
    Connection *connection = context;
    const GString *output = connection->output;
    if (connection->output_sent == output->len) {
        /* The stall timer runs on, and so also ends a transfer that waits for a hung disk. */
        g_clear_handle_id(&connection->watch, g_source_remove);
        transfer_step(connection->transfer, fd, on_transferred, connection);
        return G_SOURCE_CONTINUE;
    }
    ssize_t count =
        write(fd, output->str + connection->output_sent, output->len - connection->output_sent);
    connection->output_sent += MAX(count, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        hang_up(connection);
    else
        carry_on(connection);
    return G_SOURCE_CONTINUE;
}

Connection *connection_new(int fd, struct ucred peer, ConnectionHandler handler)
{
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){
        .fd = fd,
        .peer = peer,
        .handler = handler,
        .input = g_string_new(NULL),
        .output = g_string_new(NULL),
    };
    watch(connection, G_IO_IN, on_readable);
    return connection;
}

void connection_free(Connection *connection)
{
    stop_watching(connection);
    if (connection->weak_pointer)
        *connection->weak_pointer = NULL;
    transfer_free(connection->transfer);
    g_string_free(connection->input, true);
    g_string_free(connection->output, true);
    fd_close(&connection->fd);
    g_free(connection);
}

const struct ucred *connection_peer(const Connection *connection)
{
    return &connection->peer;
}

void connection_set_weak_pointer(Connection *connection, Connection **pointer)
{
    connection->weak_pointer = pointer;
}

void connection_enclose(Connection *connection, Transfer *transfer)
{
    connection->transfer = transfer;
}

void connection_reply(Connection *connection, const json_t *reply)
{
    g_autofree char *line = json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(6));
    g_string_printf(connection->output, "%s\n", line);
    connection->output_sent = 0;
    connection->weak_pointer = NULL;
    watch(connection, G_IO_OUT, on_writable);
}
