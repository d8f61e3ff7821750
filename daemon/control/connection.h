/* One client of the control socket. Nothing that it does, or fails to do, can block the daemon. */
#pragma once

#include "daemon/control/transfer.h"
#include "lib/protocol.h"

#include <stdint.h>
#include <sys/socket.h>

typedef struct Connection Connection;

typedef struct ConnectionHandler {
    /* Must lead to one connection_reply(). Until then the connection stays, and reads nothing. */
    void (*requested)(void *context, Connection *connection, json_t *request);
    /* The handler frees the connection. */
    void (*closed)(void *context, Connection *connection);
    void *context;
} ConnectionHandler;

/* Takes the descriptor. */
Connection *connection_new(int fd, struct ucred peer, ConnectionHandler handler);
void connection_free(Connection *connection);

const struct ucred *connection_peer(const Connection *connection);

/* Sets `*pointer` to NULL if the connection is freed before the next reply, as at a stop. */
void connection_set_weak_pointer(Connection *connection, Connection **pointer);

/* Takes a transfer, which is to follow the next reply. */
void connection_enclose(Connection *connection, Transfer *transfer);
void connection_reply(Connection *connection, const json_t *reply);
