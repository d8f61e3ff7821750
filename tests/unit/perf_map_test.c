#include "daemon/stacks/runtimes/perf_map.h"
#include "lib/base/clock.h"

#include <sys/stat.h>
#include <unistd.h>

/* Its nanoseconds do not fit in 63 bits. */
#define SECONDS_IN_YEAR_2350 INT64_C(12000000000)

static void test_a_file_from_the_far_future_was_written_just_now(void)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    struct timespec time = {.tv_sec = SECONDS_IN_YEAR_2350};
    g_assert_cmpint(futimens(fd, (struct timespec[]){time, time}), ==, 0);

    size_t line_total = 0;
    PerfMap *map = perf_map_new(fd, &line_total);
    uint64_t before_ns = monotonic_ns();
    PerfMapState state = perf_map_read(map);
    unlink(path);
    g_assert_cmpint(state, ==, PERF_MAP_CURRENT);
    g_assert_cmpuint(perf_map_written_ns(map), >=, before_ns);
    perf_map_free(map);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/perf-map/a-file-from-the-far-future-was-written-just-now",
                    test_a_file_from_the_far_future_was_written_just_now);
    return g_test_run();
}
