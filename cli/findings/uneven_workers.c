#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "lib/base/units.h"
#include "lib/stalls/user_code.h"

#define IMBALANCE 3
#define SHORTEST_BUSY_NS (100 * NS_PER_MS)

/* The threads of one process whose names differ only in their numbers. */
typedef struct PoolSums {
    const char *name;
    const ThreadSummary *busiest;
    unsigned size;
    uint64_t running_ns;
} PoolSums;

static uint64_t known_ns(const ThreadSummary *row)
{
    return row->state_ns[THREAD_RUNNING] + row->state_ns[THREAD_RUNNABLE] +
           row->state_ns[THREAD_BLOCKED] + thread_summary_sleeping_ns(row);
}

/* Threads that nobody named share only the process's name. */
static bool is_worker(const TraceThread *thread)
{
    return thread->tid != thread->process->pid &&
           g_strcmp0(thread->name, thread->process->name) != 0;
}

/* One that came and went had no chance to do its share. */
static PoolSums add_up(const char *name, const GPtrArray *rows)
{
    uint64_t longest_life_ns = 0;
    for (guint i = 0; i < rows->len; i++)
        longest_life_ns = MAX(longest_life_ns, known_ns(rows->pdata[i]));
    PoolSums pool = {name};
    for (guint i = 0; i < rows->len; i++) {
        const ThreadSummary *row = rows->pdata[i];
        if (known_ns(row) < longest_life_ns / 2)
            continue;
        pool.size++;
        pool.running_ns += row->state_ns[THREAD_RUNNING];
        if (!pool.busiest || row->state_ns[THREAD_RUNNING] > pool.busiest->state_ns[THREAD_RUNNING])
            pool.busiest = row;
    }
    return pool;
}

/* No time is known to be lost: a trace does not show whether work queued behind the busiest. */
static void judge(const FindingKind *kind, const FindingContext *context, const PoolSums *pool)
{
    if (pool->size < 2)
        return;
    const ThreadSummary *busiest = pool->busiest;
    const TraceThread *thread = busiest->thread;
    uint64_t most_ns = busiest->state_ns[THREAD_RUNNING];
    uint64_t others_ns = (pool->running_ns - most_ns) / (pool->size - 1);
    bool is_busy = most_ns + busiest->state_ns[THREAD_RUNNABLE] >= known_ns(busiest) / 10;
    if (!is_busy || most_ns < SHORTEST_BUSY_NS || most_ns < IMBALANCE * others_ns)
        return;

    TraceWindow window = context->summary->window;
    GString *command = finding_command(context, "report");
    g_string_append_printf(command, " --tid %u", thread->tid);
    finding_append_time(context, command, "--since", window.since_ns);
    finding_append_time(context, command, "--until", window.until_ns);
    const char *process = thread->process->name;
    finding_add(
        context,
        &(Finding){
            .kind = kind->name,
            .message = g_strdup_printf(
                "%s[%u] ran for %s, while the other %u of its pool ran for %s on average",
                thread_name(thread), thread->tid, duration_text(most_ns).text, pool->size - 1,
                duration_text(others_ns).text),
            .command = g_string_free(command, false),
            .process = process ? g_string_chunk_insert_const(context->strings, process) : NULL,
            .pool = pool->name,
            .thread = thread,
            .time_ns = window.since_ns,
            .from_digests = trace_reader_digested(context->reader, window).count > 0,
        });
}

static void examine_process(const FindingKind *kind, const FindingContext *context,
                            ThreadSummary *const *rows, guint count)
{
    g_autoptr(GHashTable) members =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < count; i++) {
        if (!is_worker(rows[i]->thread))
            continue;
        g_autofree char *text = pool_name(rows[i]->thread);
        char *name = g_string_chunk_insert_const(context->strings, text);
        if (!g_hash_table_contains(members, name)) {
            g_hash_table_insert(members, name, g_ptr_array_new());
            g_ptr_array_add(names, name);
        }
        g_ptr_array_add(g_hash_table_lookup(members, name), rows[i]);
    }
    for (guint i = 0; i < names->len; i++) {
        PoolSums pool = add_up(names->pdata[i], g_hash_table_lookup(members, names->pdata[i]));
        judge(kind, context, &pool);
    }
}

static void examine_pools(const FindingKind *kind, const FindingContext *context)
{
    ThreadSummary *const *rows = (ThreadSummary *const *)context->summary->threads->pdata;
    guint count = context->summary->threads->len;
    for (guint first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end]->thread->process->pid == rows[first]->thread->process->pid)
            end++;
        examine_process(kind, context, rows + first, end - first);
    }
}

const FindingKind uneven_workers_kind = {.name = "uneven_workers", .examine = examine_pools};
