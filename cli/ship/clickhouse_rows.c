#include "cli/ship/clickhouse_rows.h"

#include "cli/analysis/stack_names.h"
#include "cli/ship/digest_share.h"
#include "cli/ship/key.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <inttypes.h>

/* ClickHouse parses a smaller Unix time as a year, and would refuse the batch at every try. */
#define EARLIEST_TIME 1000000

typedef struct Row {
    json_t *columns;
    StackRows *stacks;
    int64_t time;
    bool has_turns;
} Row;

static int64_t unix_time(const ShipFile *file)
{
    int64_t seconds = ((int64_t)file->start_ns + file->wall_offset_ns) / (int64_t)NS_PER_S;
    return CLAMP(seconds, EARLIEST_TIME, UINT32_MAX);
}

static void set_number(const Row *row, const char *column, uint64_t number)
{
    json_object_set_new(row->columns, column, json_integer((json_int_t)number));
}

static void set_text(const Row *row, const char *column, const char *text)
{
    json_object_set_new(row->columns, column, text_json(text ? text : ""));
}

static void push(const Row *row, const char *column, json_t *value)
{
    if (!json_object_get(row->columns, column))
        json_object_set_new(row->columns, column, json_array());
    json_array_append_new(json_object_get(row->columns, column), value);
}

static void push_number(const Row *row, const char *column, uint64_t number)
{
    push(row, column, json_integer((json_int_t)number));
}

static void push_text(const Row *row, const char *column, const char *text)
{
    push(row, column, text_json(text ? text : ""));
}

static void push_stack(const Row *row, const char *column, const TraceStack *stack)
{
    push_number(row, column, stack ? stack_rows_refer(row->stacks, stack, CUT_NAME, row->time) : 0);
}

static Row add_row(json_t *rows, const ShipFile *file, const char *service)
{
    Row row = {json_object(), .time = unix_time(file)};
    json_array_append_new(rows, row.columns);
    set_number(&row, "time", row.time);
    set_text(&row, "service", service);
    set_text(&row, "host", file->host);
    set_text(&row, "boot_id", file->boot_id);
    set_text(&row, "session", file->session);
    set_number(&row, "start_ns", file->start_ns);
    set_number(&row, "duration_ns", file->end_ns - file->start_ns);
    set_number(&row, "wall_offset_ns", file->wall_offset_ns);
    set_text(&row, "key", file->key);
    return row;
}

/* The id leaves out the host's name and the segment's number, since either can change. */
static void put_identity(const Row *row, const ShipFile *file, const TraceProcess *process)
{
    const char *labels = process->labels ? process->labels : "";
    g_autofree char *identity =
        g_strdup_printf("%s\n%s\n%" PRIu64 "\n%d\n%s", file->boot_id, file->session, file->start_ns,
                        process->is_copy, labels);
    set_number(row, "id", fleet_hash(identity, strlen(identity)));
    set_number(row, "is_copy", process->is_copy);

    g_auto(GStrv) lines = g_strsplit(labels, "\n", 0);
    for (char **line = lines; *line; line++) {
        char *equals = strchr(*line, '=');
        if (!equals)
            continue;
        *equals = '\0';
        push_text(row, "labels.key", *line);
        push_text(row, "labels.value", equals + 1);
    }
}

static void put_threads(const Row *row, const GPtrArray *threads)
{
    DigestThread all = {0};
    for (guint i = 0; i < threads->len; i++)
        digest_thread_add(&all, threads->pdata[i]);
    set_number(row, "running_ns", all.state_ns[THREAD_RUNNING]);
    set_number(row, "runnable_ns", all.state_ns[THREAD_RUNNABLE]);
    set_number(row, "sleeping_ns", all.state_ns[THREAD_SLEEPING] + all.state_ns[THREAD_STOPPED]);
    set_number(row, "blocked_ns", all.state_ns[THREAD_BLOCKED]);
    set_number(row, "unknown_ns", all.state_ns[THREAD_UNKNOWN]);
    set_number(row, "switches", all.tallies[TALLY_SWITCHES]);
    set_number(row, "samples", all.tallies[TALLY_SAMPLES]);
    set_number(row, "longest_delay_ns", all.longest_delay_ns);
    for (unsigned bucket = 0; bucket < DIGEST_DELAY_BUCKETS; bucket++) {
        if (!all.delays[bucket])
            continue;
        push_number(row, "delays.up_to_ns", histogram_bucket_top(bucket, DIGEST_DELAY_STEP_BITS));
        push_number(row, "delays.count", all.delays[bucket]);
    }
}

typedef struct Sum {
    DigestTotal total;
    int64_t hash;
} Sum;

static int compare_sums(const void *a, const void *b)
{
    const Sum *first = a, *second = b;
    if (first->total.state != second->total.state)
        return (int)first->total.state - (int)second->total.state;
    if (first->hash != second->hash)
        return first->hash < second->hash ? -1 : 1;
    return strcmp(thread_name(first->total.thread), thread_name(second->total.thread));
}

static void push_sum(const Row *row, const Sum *sum, WaitClassifier *classifier)
{
    const DigestTotal *total = &sum->total;
    push_text(row, "sums.thread", total->thread->name);
    push_text(row, "sums.state", thread_state_name(total->state));
    push_number(row, "sums.is_stall",
                wait_classify(classifier, total->state, total->stack).is_stall);
    push_number(row, "sums.stack", sum->hash);
    push_number(row, "sums.ns", total->amount_ns);
    push_number(row, "sums.count", total->count);
}

/* Threads of one name are added up. The order is the same in every row, which compresses well. */
static void put_sums(const Row *row, const GPtrArray *totals, WaitClassifier *classifier)
{
    g_autoptr(GArray) sums = g_array_new(false, false, sizeof(Sum));
    for (guint i = 0; i < totals->len; i++) {
        const DigestTotal *total = totals->pdata[i];
        bool is_stackless = total->state == THREAD_RUNNABLE && !total->stack;
        if (total->state == THREAD_UNKNOWN)
            continue;
        Sum sum = {*total, stack_rows_refer(row->stacks, total->stack,
                                            is_stackless ? "[runnable]" : CUT_NAME, row->time)};
        g_array_append_val(sums, sum);
    }
    g_array_sort(sums, compare_sums);
    for (guint i = 0; i < sums->len; i++) {
        Sum *sum = &g_array_index(sums, Sum, i), *next = sum + 1;
        if (i + 1 < sums->len && compare_sums(sum, next) == 0) {
            next->total.amount_ns += sum->total.amount_ns;
            next->total.count += sum->total.count;
        } else {
            push_sum(row, sum, classifier);
        }
    }
}

static void put_stalls(const Row *row, const StallList *list)
{
    for (guint i = 0; i < list->stalls->len; i++) {
        const Stall *whole = stall_at(list, i);
        const Interval *stall = &whole->interval;
        if (row->has_turns) {
            push_text(row, "stall_kinds",
                      stall_is_stretch(whole) ? stall_state_name(whole) : "wait");
            push_number(row, "stall_usual_ns", whole->usual_ns);
            push_number(row, "stall_lost_ns", whole->lost_ns);
        } else if (whole->kind == STALL_SATURATED) {
            continue; /* it would pass for a long stall; its finding is still shipped */
        }
        const TraceThread *waker = stall->waker_context == WAKER_TASK ? stall->waker : NULL;
        push_number(row, "stalls.pid", stall->thread->process->pid);
        push_number(row, "stalls.tid", stall->thread->tid);
        push_text(row, "stalls.thread", stall->thread->name);
        push_text(
            row, "stalls.state",
            thread_state_name(stall->state == THREAD_UNKNOWN ? THREAD_RUNNING : stall->state));
        push_number(row, "stalls.start_ns", stall->entered_ns);
        push_number(row, "stalls.duration_ns", interval_length_ns(stall));
        push_number(row, "stalls.is_whole", stall->entry_seen && stall->finished);
        push_stack(row, "stalls.stack", stall->stack);
        push_number(row, "stalls.waker_tid", waker ? waker->tid : 0);
        push_text(row, "stalls.waker", waker ? waker->name : NULL);
        push_stack(row, "stalls.waker_stack", stall->waker_stack);
    }
}

static void push_finding(void *context, const Finding *finding)
{
    const Row *row = context;
    push_text(row, "findings.kind", finding->kind);
    push_text(row, "findings.severity", severity_name(finding->severity));
    push_text(row, "findings.function", finding->function);
    push_text(row, "findings.message", finding->message);
    push_number(row, "findings.lost_ns", finding->lost_ns);
    push_number(row, "findings.count", finding->count);
    push_number(row, "findings.pid", finding->thread ? finding->thread->process->pid : 0);
    push_number(row, "findings.tid", finding->thread ? finding->thread->tid : 0);
    push_number(row, "findings.start_ns", finding->time_ns);
    push_number(row, "findings.duration_ns", finding->longest_ns);
    push_stack(row, "findings.stack", finding->stack);
}

void rows_add_digest(json_t *rows, const ShipFile *file, StackRows *stacks, bool has_turns)
{
    g_autoptr(GPtrArray) shares = digest_shares(file->digest);
    for (guint i = 0; i < shares->len; i++) {
        Share *share = shares->pdata[i];
        g_autofree char *service = process_service(share->process, file->session);
        Row row = add_row(rows, file, service);
        row.stacks = stacks;
        row.has_turns = has_turns;
        put_identity(&row, file, share->process);
        put_threads(&row, share->digest.threads);
        put_sums(&row, share->digest.totals, file->classifier);
        put_stalls(&row, &share->digest.finished_stalls);
        put_stalls(&row, &share->digest.unfinished_stalls);
        share_find(share, file, push_finding, &row);
    }
}

void rows_add_snapshot(json_t *rows, const ShipFile *file)
{
    Row row = add_row(rows, file, file->service);
    set_number(&row, "pid", (uint32_t)json_integer_value(json_object_get(file->note, "pid")));
    set_text(&row, "reason", json_string_value(json_object_get(file->note, "reason")));
}
