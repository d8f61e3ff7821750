#include "cli/viewer/lanes.h"

#include "cli/viewer/slices.h"
#include "lib/base/clock.h"

/* Doubled, it stays round. */
#define LEAST_SLICE_NS (125 * NS_PER_US)
#define FEW_SLICES 32
#define NO_CPU 65536

/* page/trace.js describes these three. */
typedef struct Span {
    uint64_t start_ns;
    uint64_t length_ns;
    uint64_t before_ns;
    uint32_t thread;
    uint32_t stack;
    uint32_t place;
    uint32_t other;
    uint32_t waker_stack;
    uint32_t weight;
    uint16_t cpu;
    uint8_t display;
    uint8_t state;
    uint8_t kind;
    uint8_t context;
    bool entry_seen;
    bool finished;
    bool preempted;
    bool is_digested;
} Span;

typedef struct Sample {
    uint64_t time_ns;
    uint32_t thread;
    uint32_t stack;
} Sample;

typedef struct Stretch {
    uint64_t start_ns;
    uint64_t end_ns;
} Stretch;

static const Column span_columns[] = {
    COLUMN(Span, thread, "thread", true),
    COLUMN(Span, start_ns, "start", true),
    COLUMN(Span, length_ns, "length", false),
    COLUMN(Span, before_ns, "before", false),
    COLUMN(Span, stack, "stack", false),
    COLUMN(Span, place, "place", false),
    COLUMN(Span, other, "other", false),
    COLUMN(Span, waker_stack, "wakerStack", false),
    COLUMN(Span, weight, "weight", false),
    COLUMN(Span, cpu, "cpu", false),
    COLUMN(Span, display, "display", false),
    COLUMN(Span, state, "state", false),
    COLUMN(Span, kind, "kind", false),
    COLUMN(Span, context, "context", false),
    COLUMN(Span, entry_seen, "entrySeen", false),
    COLUMN(Span, finished, "finished", false),
    COLUMN(Span, preempted, "preempted", false),
    COLUMN(Span, is_digested, "isDigested", false),
    {0},
};

static const Column sample_columns[] = {
    COLUMN(Sample, thread, "thread", true),
    COLUMN(Sample, time_ns, "time", true),
    COLUMN(Sample, stack, "stack", false),
    {0},
};

static const Column digest_columns[] = {
    COLUMN(Stretch, start_ns, "start", true),
    COLUMN(Stretch, end_ns, "end", true),
    {0},
};

struct Lanes {
    const Contents *contents;
    Exactness exactness;
    GArray *spans;
    GArray *samples;
    GArray *digests;

    /* Apart, so that many distinct stacks do not coarsen the lanes. */
    Slices activity;
    Slices profile;
    Slices digested; /* along the digests, and not along time */
};

Lanes *lanes_new(const Contents *contents, Exactness exactness, uint64_t digest_count)
{
    uint64_t length_ns = contents->window.until_ns - contents->window.since_ns;
    unsigned cells = exactness.max_cells;
    Lanes *lanes = g_new(Lanes, 1);
    *lanes = (Lanes){
        .contents = contents,
        .exactness = exactness,
        .spans = g_array_new(false, false, sizeof(Span)),
        .samples = g_array_new(false, false, sizeof(Sample)),
        .digests = g_array_new(false, false, sizeof(Stretch)),
        .activity = slices_make(length_ns, (SliceLimits){LEAST_SLICE_NS, 1, cells, NO_CPU}),
        .profile =
            slices_make(length_ns, (SliceLimits){LEAST_SLICE_NS, FEW_SLICES, cells, NODE_OTHER}),
        .digested = slices_make(digest_count, (SliceLimits){1, FEW_SLICES, cells / 2, NODE_OTHER}),
    };
    return lanes;
}

void lanes_free(Lanes *lanes)
{
    if (!lanes)
        return;
    g_array_unref(lanes->spans);
    g_array_unref(lanes->samples);
    g_array_unref(lanes->digests);
    slices_clear(&lanes->activity);
    slices_clear(&lanes->profile);
    slices_clear(&lanes->digested);
    g_free(lanes);
}

/* For a wait or a sample, which should have a stack. */
static uint32_t due_stack(const Lanes *lanes, const TraceStack *stack, StackRank rank)
{
    uint32_t node = stack_tree_add(lanes->contents->stacks, stack, rank);
    return node ? node : NODE_CUT;
}

static uint32_t stack_of(const Lanes *lanes, const Interval *interval, StackRank rank)
{
    if (thread_state_is_wait(interval->state))
        return due_stack(lanes, interval_stack(interval), rank);
    return stack_tree_add(lanes->contents->stacks, interval_stack(interval), rank);
}

static void set_stack(const Lanes *lanes, Cell *cell, uint32_t node, const TraceStack *stack)
{
    cell->detail = node;
    cell->rough_detail = stack ? stack_tree_rough(lanes->contents->stacks, stack) : node;
}

static void add_sample(Lanes *lanes, const TraceEvent *event)
{
    Sample sample = {
        .time_ns = contents_time(lanes->contents, event->time_ns),
        .thread = thread_list_entry(lanes->contents->threads, event->thread)->number,
        .stack = due_stack(lanes, event->stack, RANK_ORDINARY),
    };
    if (lanes->exactness.samples) {
        g_array_append_val(lanes->samples, sample);
        return;
    }
    Cell cell = {.thread = sample.thread, .display = DISPLAY_SAMPLE, .amount = 1};
    slices_add(&lanes->activity, cell, sample.time_ns);
    set_stack(lanes, &cell, sample.stack, event->stack);
    slices_add(&lanes->profile, cell, sample.time_ns);
}

static bool add_event(void *lanes, const TraceEvent *event)
{
    if (event->type == EVENT_SAMPLE)
        add_sample(lanes, event);
    return true;
}

static Span span_of(const Lanes *lanes, const Interval *interval, DisplayState display)
{
    const Contents *contents = lanes->contents;
    bool is_wait = thread_state_is_wait(interval->state);
    StackRank rank = is_wait && display_state_is_lost_time(display) ? RANK_STALL : RANK_ORDINARY;
    return (Span){
        .start_ns = contents_time(contents, interval->start_ns),
        .length_ns = interval->end_ns - interval->start_ns,
        .before_ns = interval->start_ns - interval->entered_ns,
        .thread = thread_list_number(contents->threads, interval->thread),
        .stack = stack_of(lanes, interval, rank),
        .place = is_wait ? stack_tree_place(contents->stacks, interval->stack) : 0,
        .other = thread_list_number(contents->threads,
                                    is_wait ? interval->waker : interval->cpu_held_by),
        .waker_stack = stack_tree_add(contents->stacks, interval->waker_stack, rank),
        .weight = interval_weight(interval),
        .cpu = interval->cpu,
        .display = display,
        .state = interval->state,
        .kind = interval->wait_kind,
        .context = interval->waker_context,
        .entry_seen = interval->entry_seen,
        .finished = interval->finished,
        .preempted = interval->preempted,
    };
}

static void add_interval(void *context, const Interval *interval)
{
    Lanes *lanes = context;
    DisplayState display = interval_display_state(interval);
    ListedThread *entry = thread_list_entry(lanes->contents->threads, interval->thread);
    entry->display_ns[display] += interval->end_ns - interval->start_ns;
    if (!entry->is_sum &&
        exactness_keeps(&lanes->exactness, display, interval_length_ns(interval))) {
        Span span = span_of(lanes, interval, display);
        g_array_append_val(lanes->spans, span);
        return;
    }

    uint64_t start_ns = contents_time(lanes->contents, interval->start_ns);
    uint64_t end_ns = contents_time(lanes->contents, interval->end_ns);
    Cell cell = {.thread = entry->number, .display = display, .amount = 1};
    cell.detail = cell.rough_detail = display == DISPLAY_RUNNING ? interval->cpu : NO_CPU;
    slices_add_stretch(&lanes->activity, cell, start_ns, end_ns);
    set_stack(lanes, &cell, stack_of(lanes, interval, RANK_ORDINARY), interval_stack(interval));
    cell.amount = interval_weight(interval);
    slices_add_stretch(&lanes->profile, cell, start_ns, end_ns);
}

static void add_digested(Lanes *lanes, const TraceThread *thread, DisplayState display,
                         uint32_t stack, uint64_t amount)
{
    if (!amount)
        return;
    ListedThread *entry = thread_list_entry(lanes->contents->threads, thread);
    if (display != DISPLAY_SAMPLE)
        entry->display_ns[display] += amount;
    Cell cell = {.thread = entry->number,
                 .display = display,
                 .detail = stack,
                 .rough_detail = stack ? NODE_OTHER : NODE_NONE,
                 .amount = amount};
    slices_add(&lanes->digested, cell, lanes->digests->len);
}

/* The digest's totals hold their time already, so they have no weight. */
static void add_digested_stalls(Lanes *lanes, const Digest *digest, const StallList *stalls)
{
    for (guint i = 0; i < stalls->stalls->len; i++) {
        Interval stall = stall_at(stalls, i)->interval;
        stall.start_ns = CLAMP(stall.entered_ns, digest->start_ns, stall.end_ns);
        if (stall_is_stretch(stall_at(stalls, i)) ||
            !exactness_keeps(&lanes->exactness, DISPLAY_STALLED, interval_length_ns(&stall)))
            continue;
        Span span = span_of(lanes, &stall, interval_display_state(&stall));
        span.weight = 0;
        span.is_digested = true;
        g_array_append_val(lanes->spans, span);
    }
}

static void add_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    Lanes *lanes = context;
    for (guint i = 0; i < digest->threads->len; i++) {
        const DigestThread *row = digest->threads->pdata[i];
        add_digested(lanes, row->thread, DISPLAY_RUNNING, NODE_NONE, row->state_ns[THREAD_RUNNING]);
        add_digested(lanes, row->thread, DISPLAY_UNKNOWN, NODE_NONE, row->state_ns[THREAD_UNKNOWN]);
    }
    for (guint i = 0; i < digest->totals->len; i++) {
        const DigestTotal *total = digest->totals->pdata[i];
        Interval sum = {.thread = total->thread, .state = total->state, .stack = total->stack};
        sum.is_stall =
            wait_classify(lanes->contents->classifier, total->state, total->stack).is_stall;
        if (total->state == THREAD_RUNNING)
            add_digested(lanes, total->thread, DISPLAY_SAMPLE,
                         due_stack(lanes, total->stack, RANK_ORDINARY), total->count);
        else
            add_digested(lanes, total->thread, interval_display_state(&sum),
                         stack_of(lanes, &sum, RANK_ORDINARY), total->amount_ns);
    }
    add_digested_stalls(lanes, digest, &digest->finished_stalls);
    add_digested_stalls(lanes, digest, &digest->unfinished_stalls);
    Stretch stretch = {contents_time(lanes->contents, digest->start_ns),
                       contents_time(lanes->contents, digest->end_ns)};
    g_array_append_val(lanes->digests, stretch);
}

TraceConsumer lanes_consumer(Lanes *lanes)
{
    return (TraceConsumer){
        .context = lanes, .event = add_event, .interval = add_interval, .digest = add_digest};
}

static int by_thread_and_start(const void *a, const void *b)
{
    const Span *first = a, *second = b;
    if (first->thread != second->thread)
        return first->thread < second->thread ? -1 : 1;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

static int by_thread(const void *a, const void *b)
{
    return (int)((const Sample *)a)->thread - (int)((const Sample *)b)->thread;
}

static void add_turn(Lanes *lanes, const Stall *turn)
{
    const Contents *contents = lanes->contents;
    uint64_t start_ns = MAX(stall_start_ns(turn), contents->window.since_ns);
    Span span = {
        .start_ns = contents_time(contents, start_ns),
        .length_ns = contents_time(contents, turn->end_ns) - contents_time(contents, start_ns),
        .before_ns = start_ns - stall_start_ns(turn),
        .thread = thread_list_number(contents->threads, turn->interval.thread),
        .stack = stack_tree_add(contents->stacks, turn->interval.stack, RANK_STALL),
        .display = DISPLAY_TURN,
        .entry_seen = turn->interval.entry_seen,
        .finished = turn->interval.finished,
    };
    g_array_append_val(lanes->spans, span);
}

void lanes_put(Lanes *lanes, const GArray *turns)
{
    Page *page = lanes->contents->page;
    g_array_sort(lanes->spans, by_thread_and_start);
    for (guint i = 0; i < turns->len; i++)
        add_turn(lanes, &g_array_index(turns, Stall, i));
    g_array_sort(lanes->samples, by_thread); /* a stable sort */
    page_set_table(page, "spans", span_columns, lanes->spans);
    page_set_table(page, "samples", sample_columns, lanes->samples);
    page_set_table(page, "digests", digest_columns, lanes->digests);
    slices_put(&lanes->activity, page, "activity");
    slices_put(&lanes->profile, page, "profile");
    slices_put(&lanes->digested, page, "digested");
    page_set(page, "exact",
             json_pack("{s:o, s:o, s:b}", "stallNs", page_number(lanes->exactness.stall_ns),
                       "otherNs", page_number(lanes->exactness.other_ns), "samples",
                       lanes->exactness.samples));
}
