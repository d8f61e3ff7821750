#include "daemon/sources/counters/networks.h"

#include "lib/base/fd.h"
#include "lib/events/counter.h"
#include "lib/events/topic.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/stat.h>

/* The most that the kernel puts in one part of a dump. */
#define DUMP_BYTES 32768

static void forget_topics(Listener *listener)
{
    trace_unref(g_steal_pointer(&listener->queue_topic));
    trace_unref(g_steal_pointer(&listener->drops_topic));
}

static void listener_free(void *listener)
{
    forget_topics(listener);
    g_free(listener);
}

void listener_describe(Listener *listener)
{
    if (listener->queue_topic)
        return;
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(listener->family, &listener->address, host, sizeof host);
    g_autofree char *address =
        g_strdup_printf(listener->family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, listener->port);
    json_t *labels = json_pack("{s:s, s:I, s:I}", "address", address, "backlog",
                               (json_int_t)listener->backlog, "inode", (json_int_t)listener->inode);
    listener->queue_topic =
        trace_topic_new(counter_layouts[COUNTER_ACCEPT_QUEUE].name, json_incref(labels));
    listener->drops_topic = trace_topic_new(counter_layouts[COUNTER_ACCEPT_DROPS].name, labels);
}

static void warn_once(const char *step, int number)
{
    static bool has_warned;
    if (!has_warned)
        g_warning("some accept queues are not recorded: cannot %s: %s", step, g_strerror(number));
    has_warned = true;
}

/* Returns the descriptor, or a negated errno. */
static void *open_socket_inside(void *namespace_fd)
{
    int fd = setns(GPOINTER_TO_INT(namespace_fd), CLONE_NEWNET) < 0
                 ? -1
                 : socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    return GINT_TO_POINTER(fd < 0 ? -errno : fd);
}

/* A socket keeps the namespace that it was made in. A thread enters that, not the daemon. */
static struct mnl_socket *open_socket(int namespace_fd)
{
    GThread *thread =
        g_thread_try_new("sock_diag", open_socket_inside, GINT_TO_POINTER(namespace_fd), NULL);
    int fd = thread ? GPOINTER_TO_INT(g_thread_join(thread)) : -EAGAIN;
    if (fd >= 0)
        return mnl_socket_fdopen(fd);
    warn_once("open a socket in a target's network namespace", -fd);
    return NULL;
}

GHashTable *networks_new(void)
{
    return g_hash_table_new(NULL, NULL);
}

Network *network_of(GHashTable *networks, pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", tid);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat namespace;
    if (fd < 0 || fstat(fd, &namespace) < 0)
        return NULL;
    Network *network = g_hash_table_lookup(networks, GSIZE_TO_POINTER(namespace.st_ino));
    if (network)
        return g_rc_box_acquire(network);

    network = g_rc_box_new(Network);
    *network = (Network){
        .listeners = g_hash_table_new_full(NULL, NULL, NULL, listener_free),
        .networks = networks,
        .inode = namespace.st_ino,
        .socket = open_socket(fd),
    };
    g_hash_table_insert(networks, GSIZE_TO_POINTER(network->inode), network);
    return network;
}

static void network_clear(void *pointer)
{
    Network *network = pointer;
    g_hash_table_remove(network->networks, GSIZE_TO_POINTER(network->inode));
    g_hash_table_unref(network->listeners);
    if (network->socket)
        mnl_socket_close(network->socket);
}

void network_unref(Network *network)
{
    if (network)
        g_rc_box_release_full(network, network_clear);
}

static int take_drops(const struct nlattr *attribute, void *listener)
{
    if (mnl_attr_get_type(attribute) == INET_DIAG_SKMEMINFO &&
        mnl_attr_get_payload_len(attribute) > SK_MEMINFO_DROPS * sizeof(uint32_t))
        ((Listener *)listener)->drops =
            ((const uint32_t *)mnl_attr_get_payload(attribute))[SK_MEMINFO_DROPS];
    return MNL_CB_OK;
}

/* For a listener, the two queue lengths are the accept queue's and its limit. */
static int take_listener(const struct nlmsghdr *header, void *context)
{
    Network *network = context;
    const struct inet_diag_msg *message = mnl_nlmsg_get_payload(header);
    void *key = GUINT_TO_POINTER(message->idiag_inode);
    Listener *listener = g_hash_table_lookup(network->listeners, key);
    if (!listener) {
        listener = g_new0(Listener, 1);
        listener->inode = message->idiag_inode;
        g_hash_table_insert(network->listeners, key, listener);
        network->arrivals++;
    }
    if (listener->backlog != message->idiag_wqueue)
        forget_topics(listener);
    listener->depth = message->idiag_rqueue;
    listener->backlog = message->idiag_wqueue;
    listener->family = message->idiag_family;
    listener->port = ntohs(message->id.idiag_sport);
    memcpy(&listener->address, message->id.idiag_src, sizeof listener->address);
    listener->round = network->round;
    return mnl_attr_parse(header, sizeof *message, take_drops, listener);
}

/* The older form of the request covers IPv4 and IPv6 in one walk of the kernel's table. */
static bool dump(Network *network)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req body;
    } request = {
        {sizeof request, TCPDIAG_GETSOCK, NLM_F_REQUEST | NLM_F_DUMP},
        {.idiag_states = 1 << TCP_LISTEN, .idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1)},
    };
    if (mnl_socket_sendto(network->socket, &request, sizeof request) < 0)
        return false;
    _Alignas(struct nlmsghdr) char reply[DUMP_BYTES];
    int status = MNL_CB_OK;
    while (status == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(network->socket, reply, sizeof reply);
        status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(reply, size, 0, 0, take_listener, network);
    }
    return status == MNL_CB_STOP;
}

static gboolean has_closed(G_GNUC_UNUSED void *key, void *listener, void *network)
{
    return ((const Listener *)listener)->round != ((const Network *)network)->round;
}

void network_refresh(Network *network, uint64_t round)
{
    if (network->round == round || !network->socket)
        return;
    network->round = round;
    if (!dump(network))
        warn_once("list listening sockets", errno);
    g_hash_table_foreach_remove(network->listeners, has_closed, network);
}
