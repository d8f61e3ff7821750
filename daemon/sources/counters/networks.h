/* The listening TCP sockets of network namespaces, as sock_diag reports them. */
#pragma once

#include "lib/events/model.h"

#include <netinet/in.h>
#include <sys/types.h>

typedef struct Listener {
    uint32_t inode;
    uint32_t depth; /* the queue is full when this exceeds the backlog */
    uint32_t backlog;
    uint32_t drops;
    uint16_t port;
    uint8_t family;
    struct in6_addr address;

    /* Set by listener_describe(). */
    const TraceTopic *queue_topic;
    const TraceTopic *drops_topic;

    uint64_t round; /* in which it was last reported */
} Listener;

void listener_describe(Listener *listener);

typedef struct Network {
    GHashTable *listeners; /* by inode */
    uint64_t arrivals;     /* grows with each new one */

    GHashTable *networks;
    ino_t inode;
    struct mnl_socket *socket; /* NULL if the namespace could not be entered */
    uint64_t round;
} Network;

/* Lets processes share a Network. It must outlive them all. */
GHashTable *networks_new(void);

/* A reference to the thread's, which keeps that namespace alive; or NULL if the thread has gone. */
Network *network_of(GHashTable *networks, pid_t tid);
void network_unref(Network *network);

/* Asks the kernel, unless it has in this round already. */
void network_refresh(Network *network, uint64_t round);
