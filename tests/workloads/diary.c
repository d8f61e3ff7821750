/* Sleeps, spins and hands work over on SIGUSR1, and logs when it did each. */
#include "tests/workloads/common/workload.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REPEATS = 20
};

static int mailbox[2];
static int doorbell;
static atomic_bool finished;
static cpu_set_t allowed_cpus;

/* The kernel's account of this thread since it was created. */
static void log_schedstat(void)
{
    char text[128] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    require(fd >= 0 && read(fd, text, sizeof text - 1) > 0, "/proc/thread-self/schedstat");
    close(fd);

    char *rest;
    uint64_t running_ns = strtoull(text, &rest, 10);
    uint64_t runnable_ns = strtoull(rest, NULL, 10);
    log_event("schedstat", "\"running_ns\":%" PRIu64 ",\"runnable_ns\":%" PRIu64, running_ns,
              runnable_ns);
}

FRAME static void nap(uint64_t duration_ns)
{
    uint64_t start_ns = now_ns();
    sleep_for(duration_ns);
    log_event("sleep", "\"start_ns\":%" PRIu64 ",\"asked_ns\":%" PRIu64, start_ns, duration_ns);
}

FRAME static void work(uint64_t duration_ns)
{
    uint64_t start_ns = now_ns();
    spin_for(duration_ns);
    log_interval("spin", start_ns);
}

FRAME static void alternate(void)
{
    for (int i = 0; i < REPEATS; i++) {
        nap((10 + i) * NS_PER_MS);
        work(20 * NS_PER_MS);
    }
    log_schedstat();
}

static void run_alternate(void)
{
    join_thread(start_thread("alternator", alternate));
}

FRAME static void send_letter(void)
{
    uint64_t start_ns = now_ns();
    require(write(mailbox[1], "x", 1) == 1, "write");
    log_interval("send", start_ns);
}

FRAME static void receive_letter(void)
{
    char letter;
    uint64_t start_ns = now_ns();
    require(read(mailbox[0], &letter, 1) == 1, "read");
    log_interval("receive", start_ns);
}

FRAME static void sender(void)
{
    for (int i = 0; i < REPEATS; i++) {
        nap(20 * NS_PER_MS);
        send_letter();
    }
    /* Another CPU may finish the last wakeup late. A waker that exits first is another scenario. */
    sleep_for(50 * NS_PER_MS);
}

FRAME static void receiver(void)
{
    for (int i = 0; i < REPEATS; i++)
        receive_letter();
}

static void run_handoff(void)
{
    pthread_t thread = start_thread("receiver", receiver);
    join_thread(start_thread("sender", sender));
    join_thread(thread);
}

static void child_sender(void)
{
    pthread_setname_np(pthread_self(), "sender");
    sender();
}

/* With --no-children, the waker is then a process that is not recorded. */
static void run_handoff_from_child(void)
{
    pid_t child = start_child(child_sender);
    join_thread(start_thread("receiver", receiver));
    waitpid(child, NULL, 0);
}

FRAME static void compete(void)
{
    work(500 * NS_PER_MS);
    log_schedstat();
}

static void run_compete(void)
{
    pin_to_one_cpu();
    pthread_t thread = start_thread("rival", compete);
    join_thread(start_thread("rival", compete));
    join_thread(thread);
}

FRAME static void spin_until_finished(void)
{
    while (!finished)
        spin_for(NS_PER_MS);
}

/* Each sleep's timer fires on the CPU that the spinner holds. */
static void run_timer_under_spinner(void)
{
    pin_to_one_cpu();
    pthread_t thread = start_thread("spinner", spin_until_finished);
    for (int i = 0; i < REPEATS; i++)
        nap(10 * NS_PER_MS);
    finished = true;
    join_thread(thread);
}

static void move_to_cpu(pthread_t thread, int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    require(pthread_setaffinity_np(thread, sizeof one, &one) == 0, "pthread_setaffinity_np");
}

/* The first or the second of the CPUs that the process could use when it started. */
static int allowed_cpu(int index)
{
    int cpu = 0;
    require(CPU_COUNT(&allowed_cpus) > 1, "two CPUs are needed");
    while (!CPU_ISSET(cpu, &allowed_cpus) || index-- > 0)
        cpu++;
    return cpu;
}

/* It spins after each letter, and so waits in the run queue behind the spinner on one CPU. */
FRAME static void migrant(void)
{
    for (int i = 0; i < REPEATS; i++) {
        receive_letter();
        log_event("arrived", "\"cpu\":%d", sched_getcpu());
        work(10 * NS_PER_MS);
    }
    log_schedstat();
}

static void run_migrate(void)
{
    pthread_t spinner = start_thread("spinner", spin_until_finished);
    move_to_cpu(spinner, allowed_cpu(0));
    pthread_t thread = start_thread("migrant", migrant);
    for (int i = 0; i < REPEATS; i++) {
        nap(50 * NS_PER_MS);
        move_to_cpu(thread, allowed_cpu(i % 2));
        send_letter();
    }
    join_thread(thread);
    finished = true;
    join_thread(spinner);
}

static void wake_without_rest(void)
{
    move_to_cpu(pthread_self(), allowed_cpu(0));
    while (!finished)
        syscall(SYS_futex, &doorbell, FUTEX_WAKE_PRIVATE, 1);
}

/* Its waker and its timers are so quick that many waits end before it has left its CPU. */
FRAME static void doze(void)
{
    move_to_cpu(pthread_self(), allowed_cpu(1));
    require(prctl(PR_SET_TIMERSLACK, 1) == 0, "prctl");
    struct rusage before, after;
    uint64_t start_ns = now_ns();
    long waits = 0, switches = 0;
    getrusage(RUSAGE_THREAD, &before);
    for (; waits - switches < 200 || switches < 200; waits++) {
        struct timespec timeout = {.tv_nsec = waits % 100 * 100};
        syscall(SYS_futex, &doorbell, FUTEX_WAIT_PRIVATE, 0, &timeout);
        getrusage(RUSAGE_THREAD, &after);
        switches = after.ru_nvcsw - before.ru_nvcsw;
    }
    log_event("doze", "\"start_ns\":%" PRIu64 ",\"waits\":%ld,\"switches\":%ld", start_ns, waits,
              switches);
    finished = true;
}

static void run_woken_early(void)
{
    pthread_t thread = start_thread("waker", wake_without_rest);
    join_thread(start_thread("dozer", doze));
    join_thread(thread);
}

static void run_spin(void)
{
    work(2 * NS_PER_S);
}

static int sleep_briefly(void *unused)
{
    (void)unused;
    sleep_for(50 * NS_PER_MS);
    return 0;
}

/* The one uninterruptible wait that needs no device: for a CLONE_VFORK child. */
FRAME static void run_block(void)
{
    static _Alignas(16) char stack[64 * 1024];
    uint64_t start_ns = now_ns();
    pid_t child = clone(sleep_briefly, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL);
    require(child > 0, "clone");
    log_interval("block", start_ns);
    waitpid(child, NULL, 0);
}

/* A light, endless load. */
FRAME static void run_tick(void)
{
    for (;;) {
        sleep_for(4 * NS_PER_MS);
        spin_for(NS_PER_MS);
    }
}

int main(int argc, char **argv)
{
    static const Scenario scenarios[] = {
        {"alternate", run_alternate},
        {"handoff", run_handoff},
        {"handoff-from-child", run_handoff_from_child},
        {"compete", run_compete},
        {"timer-under-spinner", run_timer_under_spinner},
        {"migrate", run_migrate},
        {"woken-early", run_woken_early},
        {"spin", run_spin},
        {"block", run_block},
        {"tick", run_tick},
    };
    const Scenario *scenario = choose_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
    require(pipe(mailbox) == 0, "pipe");
    require(sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus) == 0, "sched_getaffinity");
    wait_for_go();
    scenario->run();
    wait_for_end();
}
