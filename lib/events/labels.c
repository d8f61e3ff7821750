#include "lib/events/labels.h"

char *process_label(const TraceProcess *process, const char *key)
{
    g_autofree char *labels = g_strconcat("\n", process ? process->labels : NULL, NULL);
    g_autofree char *start = g_strconcat("\n", key, "=", NULL);
    const char *label = strstr(labels, start);
    const char *value = label ? label + strlen(start) : "";
    size_t length = strcspn(value, "\n");
    return length ? g_strndup(value, length) : NULL;
}

char *process_cgroup(const TraceProcess *process)
{
    return process_label(process, "cgroup") ?: g_strdup(process->cgroup);
}
