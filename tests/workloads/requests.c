/* Threads that serve requests from a pipe, and log how long each took from when it was sent. */
#include "tests/workloads/common/workload.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define USUAL_REQUESTS 200
#define SPIKE_NS (300 * NS_PER_MS)
#define MANY_ROLES 48
#define TICK_MS 3

typedef struct Request {
    uint64_t sent_ns;
    uint64_t work_ns;
} Request;

typedef struct Server {
    int ends[2];
    int timeout_ms;
    atomic_bool is_busy;
} Server;

static Server servers[MANY_ROLES];
static atomic_uint started;

static FRAME void handle_usual(uint64_t work_ns)
{
    spin_for(work_ns);
    __asm__ volatile("");
}

static FRAME void handle_spike(uint64_t work_ns)
{
    spin_for(work_ns);
    __asm__ volatile("");
}

static FRAME void serve(void)
{
    Server *server = &servers[started++];
    for (;;) {
        if (poll(&(struct pollfd){server->ends[0], POLLIN}, 1, server->timeout_ms) < 1)
            continue;
        Request request;
        require(read(server->ends[0], &request, sizeof(request)) == sizeof(request), "read");
        bool is_spike = request.work_ns == SPIKE_NS;
        (is_spike ? handle_spike : handle_usual)(request.work_ns);
        log_interval(is_spike ? "spike" : "request", request.sent_ns);
        server->is_busy = false;
    }
}

static Server *start_server(const char *name, int timeout_ms)
{
    Server *server = &servers[started];
    server->timeout_ms = timeout_ms;
    require(pipe(server->ends) == 0, "pipe");
    start_thread(name, serve);
    while (server == &servers[started])
        sleep_for(NS_PER_MS);
    return server;
}

static void send_request(Server *server, uint64_t work_ns)
{
    server->is_busy = true;
    Request request = {now_ns(), work_ns};
    require(write(server->ends[1], &request, sizeof(request)) == sizeof(request), "write");
}

/* The last pause lets the server fall asleep, so that each request has a turn of its own. */
static void ask(Server *server, uint64_t work_ns)
{
    send_request(server, work_ns);
    while (server->is_busy)
        sleep_for(NS_PER_MS);
    sleep_for(NS_PER_MS);
}

static void serve_two_roles(uint64_t light_ns)
{
    Server *light[] = {start_server("light-1", -1), start_server("light-2", -1)};
    Server *heavy = start_server("heavy", -1);
    wait_for_go();
    for (unsigned i = 0; i < USUAL_REQUESTS; i++) {
        ask(light[i % 2], light_ns);
        ask(heavy, 4 * NS_PER_MS + i % 20 * NS_PER_MS / 10);
    }
}

static void roles(void)
{
    serve_two_roles(NS_PER_MS);
}

static void slower_roles(void)
{
    serve_two_roles(3 * NS_PER_MS);
}

/* The first two names are different bytes that print alike. */
static void many_roles(void)
{
    start_server("a\001", -1);
    start_server("a\\x01", -1);
    while (started < MANY_ROLES) {
        char name[16];
        snprintf(name, sizeof(name), "\"\xff%c%c", 'a' + started / 26, 'a' + started % 26);
        start_server(name, -1);
    }
    wait_for_go();
    for (unsigned i = 0; i < 5 * MANY_ROLES; i++)
        ask(&servers[i % MANY_ROLES], NS_PER_MS / 10);
}

/* Many more timeouts than requests wake the server. */
static void ticks(void)
{
    Server *server = start_server("ticking", TICK_MS);
    wait_for_go();
    for (unsigned i = 0; i < 40; i++) {
        ask(server, 2 * NS_PER_MS);
        sleep_for(10 * TICK_MS * NS_PER_MS);
    }
}

static void spike(void)
{
    Server *server = start_server("server", -1);
    wait_for_go();
    for (unsigned i = 0; i < USUAL_REQUESTS; i++)
        ask(server, NS_PER_MS / 2);
    ask(server, SPIKE_NS);
    ask(server, NS_PER_MS / 2);
}

/* Each request comes as soon as the server has fallen asleep, and is far longer than that takes. */
static void saturate(void)
{
    Server *server = start_server("server", -1);
    wait_for_go();
    for (;;) {
        send_request(server, NS_PER_MS);
        while (server->is_busy)
            sleep_for(NS_PER_MS / 20);
    }
}

static FRAME void nap(void)
{
    uint64_t start_ns = now_ns();
    sleep_for(SPIKE_NS);
    log_interval("nap", start_ns);
}

/* It naps once for each release. */
static void naps(void)
{
    for (;;) {
        wait_for_go();
        nap();
    }
}

int main(int argc, char **argv)
{
    static const Scenario scenarios[] = {
        {"roles", roles},
        {"slower-roles", slower_roles},
        {"many-roles", many_roles},
        {"ticks", ticks},
        {"spike", spike},
        {"saturate", saturate},
        {"naps", naps},
    };
    choose_scenario(scenarios, COUNT_OF(scenarios), argc, argv)->run();
    wait_for_end();
}
