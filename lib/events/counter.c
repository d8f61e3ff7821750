#include "lib/events/counter.h"

#include "lib/events/topic.h"

const CounterLayout counter_layouts[COUNTER_KIND_COUNT] = {
    [COUNTER_CPU] = {"cpu_ns", "CPU time", "ns", true},
    [COUNTER_RSS] = {"rss_bytes", "Resident memory", "bytes"},
    [COUNTER_THREADS] = {"threads", "Threads", ""},
    [COUNTER_MINOR_FAULTS] = {"minor_faults", "Minor faults", "", true},
    [COUNTER_MAJOR_FAULTS] = {"major_faults", "Major faults", "", true},
    [COUNTER_READ] = {"read_bytes", "Read", "bytes", true},
    [COUNTER_WRITTEN] = {"written_bytes", "Written", "bytes", true},
    [COUNTER_DISK_READ] = {"disk_read_bytes", "Read from disk", "bytes", true},
    [COUNTER_DISK_WRITTEN] = {"disk_written_bytes", "Written to disk", "bytes", true},
    [COUNTER_THROTTLED] = {"throttled_ns", "Throttled", "ns", true, "cgroup"},
    [COUNTER_THROTTLED_PERIODS] = {"throttled_periods", "Throttled periods", "", true, "cgroup"},
    [COUNTER_ACCEPT_QUEUE] = {"accept_queue", "Accept queue", "", false, "address"},
    [COUNTER_ACCEPT_DROPS] = {"accept_drops", "Dropped at", "", true, "address"},
    [COUNTER_STEAL] = {"steal_ns", "Stolen from the host's CPUs", "ns", true},
    [COUNTER_UNKNOWN] = {.unit = ""},
};

CounterKind counter_kind(const TraceTopic *topic)
{
    CounterKind kind = 0;
    while (kind < COUNTER_UNKNOWN && !g_str_equal(counter_layouts[kind].name, topic->name))
        kind++;
    return kind;
}

char *counter_title(const TraceTopic *topic)
{
    const CounterLayout *layout = &counter_layouts[counter_kind(topic)];
    json_auto_t *labels = trace_topic_details(topic);
    return g_strjoin(" ", layout->title ?: topic->name,
                     json_string_value(json_object_get(labels, layout->subject)), NULL);
}
