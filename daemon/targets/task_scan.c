#include "daemon/targets/task_scan.h"

#include "lib/base/fd.h"

#define THREADS_PER_STEP 16

struct Survey {
    Programs *programs;
    GQueue queue;        /* of pids, and of negated tids */
    GHashTable *waiting; /* the same, as a set */
    int iterator_fd;     /* of the process in hand */
    uint64_t requested;
    uint64_t completed;
};

Survey *survey_new(Programs *programs)
{
    Survey *survey = g_new(Survey, 1);
    *survey =
        (Survey){.programs = programs, .waiting = g_hash_table_new(NULL, NULL), .iterator_fd = -1};
    return survey;
}

void survey_free(Survey *survey)
{
    if (!survey)
        return;
    fd_close(&survey->iterator_fd);
    g_queue_clear(&survey->queue);
    g_hash_table_unref(survey->waiting);
    g_free(survey);
}

void survey_request(Survey *survey, pid_t pid)
{
    if (!g_hash_table_add(survey->waiting, GINT_TO_POINTER(pid)))
        return;
    g_queue_push_tail(&survey->queue, GINT_TO_POINTER(pid));
    survey->requested++;
}

void survey_request_thread(Survey *survey, pid_t tid)
{
    survey_request(survey, -tid);
}

/* If a process cannot be surveyed, its threads stay in an unknown state until they next run. */
void survey_step(Survey *survey)
{
    char threads[THREADS_PER_STEP];
    for (size_t room = sizeof threads; room && survey->completed < survey->requested;) {
        if (survey->iterator_fd < 0) {
            pid_t id = GPOINTER_TO_INT(g_queue_pop_head(&survey->queue));
            g_hash_table_remove(survey->waiting, GINT_TO_POINTER(id));
            survey->iterator_fd = programs_open_survey(survey->programs, ABS(id), id < 0);
        }
        ssize_t count = survey->iterator_fd < 0 ? 0 : read(survey->iterator_fd, threads, room);
        if (count > 0) {
            room -= count;
        } else {
            fd_close(&survey->iterator_fd);
            survey->completed++;
        }
    }
}

uint64_t survey_requested(const Survey *survey)
{
    return survey->requested;
}

uint64_t survey_completed(const Survey *survey)
{
    return survey->completed;
}
