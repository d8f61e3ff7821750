#include "daemon/control/server.h"

#include "daemon/control/commands.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/stat.h>

/* Users cannot take root's places, nor one user all of the others'. */
#define MAX_CONNECTIONS 256
#define MAX_USERS_CONNECTIONS 192
#define MAX_ONE_USERS_CONNECTIONS 16

struct Server {
    Service *service;
    char *path;  /* set once the socket is ours */
    gid_t group; /* -1 if the host has none of that name */
    int lock_fd;
    int fd;
    guint watch;
    GPtrArray *connections;
};

static void on_request(void *context, Connection *connection, json_t *request)
{
    commands_run(((Server *)context)->service, connection, request);
}

static void on_closed(void *context, Connection *connection)
{
    g_ptr_array_remove_fast(((Server *)context)->connections, connection);
}

static bool is_member(int fd, const struct ucred *peer, gid_t group)
{
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_autofree gid_t *groups = g_malloc(size);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        size = 0;
    bool found = peer->gid == group;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        found |= groups[i] == group;
    return found;
}

/* The socket's mode should keep others out already, but the peer's credentials decide. */
static bool admit(const Server *server, int fd, const struct ucred *peer, GError **error)
{
    if (peer->uid != 0 && !is_member(fd, peer, server->group))
        return fail(error, ERROR_DENIED,
                    "no permission to use dial9d; use sudo, or join its group");
    unsigned all = server->connections->len, users = 0, own = 0;
    for (guint i = 0; i < all; i++) {
        uid_t uid = connection_peer(server->connections->pdata[i])->uid;
        users += uid != 0;
        own += uid == peer->uid;
    }
    if (all >= MAX_CONNECTIONS ||
        (peer->uid != 0 && (users >= MAX_USERS_CONNECTIONS || own >= MAX_ONE_USERS_CONNECTIONS)))
        return fail(error, ERROR_LIMIT, "dial9d has too many clients; try again shortly");
    return true;
}

static void turn_away(int fd, const GError *error)
{
    g_autoptr(json_t) reply = protocol_error_reply(error);
    g_autofree char *line = json_dumps(reply, JSON_COMPACT);
    dprintf(fd, "%s\n", line);
}

static gboolean on_client(int listener, G_GNUC_UNUSED GIOCondition condition, gpointer context)
{
    Server *server = context;
    AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    ConnectionHandler handler = {.requested = on_request, .closed = on_closed, .context = server};
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return G_SOURCE_CONTINUE;
    g_autoptr(GError) error = NULL;
    if (admit(server, fd, &peer, &error))
        g_ptr_array_add(server->connections, connection_new(g_steal_fd(&fd), peer, handler));
    else
        turn_away(fd, error);
    return G_SOURCE_CONTINUE;
}

/* The lock file stays behind: deleting it would let two daemons lock two files of that name. */
static bool claim(Server *server, const char *path, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *lock_path = g_strconcat(path, ".lock", NULL);
    if (g_mkdir_with_parents(directory, 0755) == 0)
        server->lock_fd = open(lock_path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (server->lock_fd < 0)
        return fail_errno(error, "cannot create the socket %s", path);
    if (flock(server->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return fail(error, ERROR_FAILED,
                    "another dial9d is listening on %s; stop it, or choose another --socket", path);

    struct stat existing;
    if (lstat(path, &existing) == 0 && !S_ISSOCK(existing.st_mode))
        return fail(error, ERROR_FAILED, "%s exists and is not a socket; choose another --socket",
                    path);
    unlink(path);
    return true;
}

Server *server_listen(const char *path, Service *service, GError **error)
{
    const struct group *group = getgrnam(service->config->daemon.group);
    g_autoptr(Server) server = g_new(Server, 1);
    *server = (Server){
        .service = service,
        .group = group ? group->gr_gid : (gid_t)-1,
        .lock_fd = -1,
        .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
        .connections = g_ptr_array_new_with_free_func((GDestroyNotify)connection_free),
    };
    struct sockaddr_un address;
    if (!protocol_socket_address(path, &address, error) || !claim(server, path, error))
        return NULL;
    /* Nobody can connect before listen(), so the mode is in place in time. */
    if (bind(server->fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        lchown(path, -1, server->group) < 0 || chmod(path, group ? 0660 : 0600) < 0 ||
        listen(server->fd, SOMAXCONN) < 0) {
        fail_errno(error, "cannot listen on %s", path);
        return NULL;
    }
    server->path = g_strdup(path);
    server->watch = g_unix_fd_add(server->fd, G_IO_IN, on_client, server);
    return g_steal_pointer(&server);
}

void server_free(Server *server)
{
    if (!server)
        return;
    if (server->path)
        unlink(server->path);
    g_clear_handle_id(&server->watch, g_source_remove);
    g_ptr_array_unref(server->connections);
    fd_close(&server->fd);
    fd_close(&server->lock_fd);
    g_free(server->path);
    g_free(server);
}
