#include "daemon/base/log.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#define LINE_COUNT 100000

static gpointer read_log(gpointer stream)
{
    unsigned accounted = 0;
    for (char line[200]; accounted < LINE_COUNT && fgets(line, sizeof line, stream);) {
        unsigned number = strtoul(line + strlen("dial9d: "), NULL, 10);
        if (strstr(line, "lines are missing"))
            accounted += number;
        else if (number == accounted)
            accounted++;
        else
            break;
    }
    return GUINT_TO_POINTER(accounted);
}

static void test_each_line_of_a_stuck_log_is_written_in_order_or_counted(void)
{
    int ends[2], own_stderr = dup(STDERR_FILENO);
    g_assert_no_errno(pipe(ends));
    g_assert_no_errno(dup2(ends[1], STDERR_FILENO));
    log_setup(false);
    log_start_thread();
    for (unsigned i = 0; i < LINE_COUNT; i++)
        g_message("%u is one of more lines than the pipe and the queue can hold", i);

    GThread *reader = g_thread_new("reader", read_log, fdopen(ends[0], "r"));
    log_flush();
    dup2(own_stderr, STDERR_FILENO);
    close(ends[1]);
    g_assert_cmpuint(GPOINTER_TO_UINT(g_thread_join(reader)), ==, LINE_COUNT);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/log/stuck", test_each_line_of_a_stuck_log_is_written_in_order_or_counted);
    return g_test_run();
}
