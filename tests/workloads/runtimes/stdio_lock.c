/* One thread keeps the lock of stderr while the main one wants it. The test builds it with musl. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static pthread_barrier_t locked;

static void *hold_stream(void *unused)
{
    flockfile(stderr);
    pthread_barrier_wait(&locked);
    usleep(300000);
    funlockfile(stderr);
    return unused;
}

int main(void)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    dprintf(STDOUT_FILENO, "{\"event\":\"ready\"}\n");
    sigwait(&go, &(int){0});

    pthread_t holder;
    pthread_barrier_init(&locked, NULL, 2);
    pthread_create(&holder, NULL, hold_stream, NULL);
    pthread_barrier_wait(&locked);
    fprintf(stderr, "%d\n", getpid());
    dprintf(STDOUT_FILENO, "{\"event\":\"done\"}\n");
    pause();
}
