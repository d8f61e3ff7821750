#include "daemon/sources/source.h"

#include "daemon/stream/ring_reader.h"
#include "daemon/targets/targets.h"

Thread *source_find_thread(SourceContext *context, uint32_t tid)
{
    Thread *thread = thread_table_find(context->threads, tid);
    if (thread) {
        thread->process->records++;
    } else {
        context->targets->stray_tid = tid;
        context->targets->stray_records++;
    }
    return thread;
}

ResolvedStack source_resolve(SourceContext *context, struct stack_pair stacks, uint64_t time_ns)
{
    return resolver_resolve(context->targets->resolver, stacks, time_ns);
}

void source_queue(SourceContext *context, const struct record_header *record, size_t size)
{
    ring_reader_add(context->reader, record, size);
}

void source_note_stackless_wait(SourceContext *context, Thread *thread, uint64_t time_ns)
{
    long_wait_stacks_note(context->targets->long_waits, thread, time_ns);
}

void source_note_exit(SourceContext *context, Thread *thread)
{
    targets_remove_exited(context->targets, thread);
}

const TraceThread *source_unrecorded_thread(uint32_t tid, uint32_t pid, const char *name,
                                            const char *cgroup)
{
    g_autofree char *terminated = g_strndup(tid ? name : "idle", NAME_BYTES);
    const TraceProcess *process =
        trace_process_intern(&(TraceProcess){.pid = pid, .cgroup = cgroup});
    const TraceThread *thread =
        trace_thread_intern(&(TraceThread){.process = process, .tid = tid, .name = terminated});
    trace_unref(process);
    return thread;
}

const Thread *source_weighted_event(SourceContext *context, const struct weighted_record *record,
                                    TraceEventType type, TraceEvent *event)
{
    const Thread *thread = source_find_thread(context, record->header.tid);
    if (!thread)
        return NULL;
    context->counters->events++;
    context->counters->samples++;
    *event = source_event(&record->header, type);
    event->value = record->amount;
    event->stack = source_resolve(context, record->stacks, event->time_ns).whole;
    return thread;
}
