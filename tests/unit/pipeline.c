#include "tests/unit/pipeline.h"

static void keep_event(void *context, const TraceEvent *event)
{
    TraceEvent kept = *event;
    kept.stack = NULL;
    kept.topic = NULL;
    trace_ref(kept.thread);
    trace_ref(kept.other);
    g_array_append_val(((Pipeline *)context)->events, kept);
}

static void clear_event(void *event)
{
    trace_unref(((TraceEvent *)event)->thread);
    trace_unref(((TraceEvent *)event)->other);
}

static void do_nothing(G_GNUC_UNUSED void *context)
{
}

Pipeline *pipeline_new(unsigned cpu_count)
{
    Pipeline *pipeline = g_new0(Pipeline, 1);
    pipeline->kernel = simulated_kernel_new(cpu_count);
    pipeline->events = g_array_new(false, false, sizeof(TraceEvent));
    g_array_set_clear_func(pipeline->events, clear_event);
    pipeline->options = (SessionOptions){.freq = 99, .no_counters = true};
    pipeline->subscription = (Subscription){keep_event, pipeline, &pipeline->options};
    g_autoptr(GError) error = NULL;
    pipeline->capture =
        capture_start_on(simulated_kernel_interface(pipeline->kernel), "/nonexistent",
                         &pipeline->totals, do_nothing, NULL, &error);
    g_assert_no_error(error);
    g_assert_true(capture_subscribe(pipeline->capture, &pipeline->subscription, NULL));
    return pipeline;
}

void pipeline_free(Pipeline *pipeline)
{
    capture_unsubscribe(pipeline->capture, &pipeline->subscription);
    capture_free(pipeline->capture);
    g_array_unref(pipeline->events);
    g_free(pipeline);
}

void pipeline_attach(Pipeline *pipeline, uint32_t pid, const char *name)
{
    simulated_clone(pipeline->kernel, 0, pid, pid, name);
    g_assert_true(capture_add_process(pipeline->capture, &pipeline->subscription,
                                      (ProcessId){(pid_t)pid}, NULL));
    pipeline_settle(pipeline);
    g_array_set_size(pipeline->events, 0);
}

/* The second round waits for the scans that the first one's records have asked for. */
void pipeline_settle(Pipeline *pipeline)
{
    for (unsigned round = 0; round < 2; round++) {
        capture_settle(pipeline->capture, do_nothing, NULL);
        while (capture_is_catching_up(pipeline->capture))
            g_main_context_iteration(NULL, true);
    }
}

static void append_thread(GString *text, const char *before, const TraceThread *thread)
{
    if (thread)
        g_string_append_printf(text, "%s%s[%u]%s", before, thread->name,
                               thread->tid % SIMULATED_PID,
                               thread->tid && !thread->born_ns ? "?" : "");
}

char *pipeline_take_text(Pipeline *pipeline)
{
    pipeline_settle(pipeline);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < pipeline->events->len; i++) {
        const TraceEvent *event = &g_array_index(pipeline->events, TraceEvent, i);
        g_string_append(text, trace_event_type_name(event->type));
        append_thread(text, " ", event->thread);
        append_thread(text, " / ", event->other);
        if (event->value)
            g_string_append_printf(text, " %" G_GUINT64_FORMAT, event->value);
        g_string_append_c(text, '\n');
    }
    g_array_set_size(pipeline->events, 0);
    return g_string_free(text, false);
}
