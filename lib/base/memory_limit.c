#include "lib/base/memory_limit.h"

#include <unistd.h>

/* Fields of /proc/PID/statm. */
#define STATM_SIZE 0
#define STATM_DATA 5

bool memory_limit_growth(int resource, uint64_t bytes, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/statm", &text, NULL, error))
        return false;
    uint64_t pages = 0;
    char *rest = text;
    for (int field = 0; field <= (resource == RLIMIT_DATA ? STATM_DATA : STATM_SIZE); field++)
        pages = g_ascii_strtoull(rest, &rest, 10);

    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return fail_errno(error, "cannot read its memory limit");
    limit.rlim_cur = limit.rlim_max = MIN(pages * getpagesize() + bytes, limit.rlim_max);
    return setrlimit(resource, &limit) == 0 || fail_errno(error, "cannot limit its memory");
}
