/*
 * Usage: hook-witness PID
 * Watches the threads that this process and its descendants start from now on. On SIGTERM it prints
 * a line for each time that the kernel skipped a scheduler hook of one, and exits.
 */
#include "witness.skel.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    struct witness *witness = argc == 2 ? witness__open_and_load() : NULL;
    if (!witness || witness__attach(witness) != 0) {
        fputs("Usage, as root: hook-witness PID\n", stderr);
        return 1;
    }
    struct witness__bss *state = witness->bss;
    state->ancestor_pid = (int)strtol(argv[1], NULL, 10);
    puts("{\"event\":\"ready\"}");
    fflush(stdout);

    while (sigwaitinfo(&stop, NULL) < 0) {
    }
    size_t count = state->skip_count;
    for (size_t i = 0; i < count && i < sizeof(state->skipped_tids) / sizeof(int); i++)
        printf("{\"event\":\"skip\",\"tid\":%d}\n", state->skipped_tids[i]);
    return 0;
}
