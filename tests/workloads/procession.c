/* Starts 60,000 brief threads, one after another, after one that takes its time. */
#include "tests/workloads/common/workload.h"

enum {
    BRIEF_THREADS = 60000
};

static void linger(void)
{
    sleep_for(300 * NS_PER_MS);
}

static void pass_by(void)
{
}

int main(void)
{
    join_thread(start_thread("lingerer", linger));
    for (int i = 0; i < BRIEF_THREADS; i++)
        join_thread(start_thread("passer-by", pass_by));
}
