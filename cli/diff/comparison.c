#include "cli/diff/comparison.h"

#include "lib/base/clock.h"
#include "lib/events/names_only.h"
#include "lib/stalls/user_code.h"

#include <math.h>

typedef struct Tallying {
    Comparison *comparison;
    GHashTable *by_key[ASPECT_COUNT];
    WaitClassifier *classifier; /* of the side's trace */
    Side side;
} Tallying;

uint64_t summary_recorded_ns(const Summary *summary)
{
    uint64_t recorded_ns = summary->window.until_ns - summary->window.since_ns, reached_ns = 0;
    const IncidentList *gaps = &summary->incidents.lists[INCIDENT_GAP];
    for (guint i = 0; i < gaps->listed->len; i++) {
        const TraceEvent *gap = incident_at(gaps, i);
        uint64_t start_ns = MAX(gap->time_ns, reached_ns);
        reached_ns = MAX(start_ns, gap->time_ns + gap->duration_ns);
        recorded_ns -= MIN(reached_ns - start_ns, recorded_ns);
    }
    return recorded_ns;
}

static void free_change(void *data)
{
    g_free(((Change *)data)->key);
    g_free(data);
}

static double per_second(const Tallying *tallying, double amount)
{
    return amount * NS_PER_S / (double)tallying->comparison->recorded_ns[tallying->side];
}

/* Takes over the key. The first description of a thing stands for the later ones. */
static Change *tally(Tallying *tallying, Aspect aspect, Change description, double amount)
{
    Change *change = g_hash_table_lookup(tallying->by_key[aspect], description.key);
    if (change) {
        g_free(description.key);
    } else {
        change = g_memdup2(&description, sizeof(description));
        g_hash_table_insert(tallying->by_key[aspect], change->key, change);
        g_ptr_array_add(tallying->comparison->changes[aspect], change);
    }
    change->rates[tallying->side] += per_second(tallying, amount);
    return change;
}

/* Compilers mark a function's copies and parts, differently in each build. */
static void append_function(GString *key, const char *function)
{
    static const char *const marks[] = {".constprop.", ".isra.", ".part.",   ".llvm.",
                                        ".lto_priv.",  ".cold",  " [clone ."};
    size_t length = function ? strlen(function) : 0;
    for (size_t i = 0; function && i < G_N_ELEMENTS(marks); i++) {
        const char *mark = g_strstr_len(function, (gssize)length, marks[i]);
        if (mark)
            length = mark - function;
    }
    g_string_append_len(key, function, (gssize)length);
    g_string_append_c(key, '\n');
}

/* Offsets differ between builds too, so an unnamed frame goes by its module alone. */
static char *stack_key(const StackTotal *total)
{
    GString *key = g_string_new(thread_state_name(total->state));
    for (uint32_t i = 0; total->stack && i < total->stack->depth; i++) {
        const TraceFrame *frame = total->stack->frames[i];
        g_string_append_c(key, frame->module ? 'u' : 'k');
        append_function(key, frame->function || !frame->module ? frame->function
                                                               : module_name(frame->module));
    }
    return g_string_free(key, false);
}

static void tally_stacks(Tallying *tallying, Aspect aspect, StackTotals *totals, double unit_ns)
{
    const GPtrArray *list = stack_totals_sorted(totals);
    for (guint i = 0; i < list->len; i++) {
        const StackTotal *total = list->pdata[i];
        Change change = {
            stack_key(total), .state = total->state, .stack = total->stack,
            .is_idle = aspect == ASPECT_WAIT_STACKS &&
                       !wait_classify(tallying->classifier, total->state, total->stack).is_stall};
        tally(tallying, aspect, change, (double)total->amount * unit_ns);
    }
}

static void tally_thread(Tallying *tallying, const ThreadSummary *row)
{
    static const ThreadState states[] = {THREAD_RUNNING, THREAD_RUNNABLE, THREAD_SLEEPING,
                                         THREAD_BLOCKED, THREAD_UNKNOWN};
    g_autofree char *pool = pool_name(row->thread);
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        ThreadState state = states[i];
        double time_ns = (double)(state == THREAD_SLEEPING ? thread_summary_sleeping_ns(row)
                                                           : row->state_ns[state]);
        tally(tallying, ASPECT_STATES, (Change){g_strdup(thread_state_name(state)), .state = state},
              time_ns);
        /* A thread's sleep only mirrors the rest. */
        if (state == THREAD_SLEEPING || state == THREAD_UNKNOWN || !row->state_ns[state])
            continue;
        Change change = {g_strdup_printf("%c%s", 'a' + state, pool), .state = state};
        change.name = change.key + 1;
        tally(tallying, ASPECT_THREADS, change, time_ns);
    }
    tallying->comparison->switch_rates[tallying->side] +=
        per_second(tallying, (double)row->switches);
}

/* The process is left out, since two builds are often run under two names. */
static void tally_finding(Tallying *tallying, const Finding *finding)
{
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%s\n%s\n", finding->kind, finding->pool ? finding->pool : "");
    append_function(key, finding->function);
    Change *change = tally(tallying, ASPECT_FINDINGS, (Change){g_string_free(key, false)},
                           (double)finding->lost_ns);
    if (!change->findings[tallying->side])
        change->findings[tallying->side] = finding;
}

static void tally_side(Tallying *tallying, Side side, const Findings *findings)
{
    const Summary *summary = findings_summary(findings);
    tallying->side = side;
    tallying->classifier = findings_reader(findings)->classifier;
    tallying->comparison->summaries[side] = summary;
    tallying->comparison->recorded_ns[side] = summary_recorded_ns(summary);

    double running_ns = 0, samples = 0;
    for (guint i = 0; i < summary->threads->len; i++) {
        const ThreadSummary *row = summary->threads->pdata[i];
        tally_thread(tallying, row);
        running_ns += (double)row->state_ns[THREAD_RUNNING];
        samples += (double)row->samples;
    }
    /* The sides may have been sampled at different rates. */
    tally_stacks(tallying, ASPECT_CPU_STACKS, summary->cpu_totals, running_ns / MAX(samples, 1));
    tally_stacks(tallying, ASPECT_WAIT_STACKS, summary->wait_totals, 1);
    const GPtrArray *list = findings_list(findings);
    for (guint i = 0; i < list->len; i++)
        tally_finding(tallying, list->pdata[i]);
}

static int larger_first(const void *a, const void *b)
{
    double first = fabs(change_amount(*(void *const *)a));
    double second = fabs(change_amount(*(void *const *)b));
    return (first < second) - (first > second);
}

static GArray *pair_roles(TurnTotals *base, TurnTotals *source)
{
    GArray *pairs = g_array_new(false, false, sizeof(RoleChange));
    const GPtrArray *totals = turn_totals_sorted(source);
    for (guint i = 0; i < totals->len; i++) {
        const TurnTotal *now = totals->pdata[i], *before = turn_totals_find(base, now->role);
        RoleChange pair = {now->role, {before ? &before->lengths : NULL, &now->lengths}};
        g_array_append_val(pairs, pair);
    }
    totals = turn_totals_sorted(base);
    for (guint i = 0; i < totals->len; i++) {
        const TurnTotal *before = totals->pdata[i];
        RoleChange pair = {before->role, {&before->lengths}};
        if (!turn_totals_find(source, before->role))
            g_array_append_val(pairs, pair);
    }
    return pairs;
}

Comparison comparison_make(const Findings *base, const Findings *source)
{
    Comparison comparison = {0};
    Tallying tallying = {&comparison};
    for (Aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        comparison.changes[aspect] = g_ptr_array_new_with_free_func(free_change);
        tallying.by_key[aspect] = g_hash_table_new(g_str_hash, g_str_equal);
    }
    /* The source goes first, so that what both have is shown as it is now. */
    tally_side(&tallying, SIDE_SOURCE, source);
    tally_side(&tallying, SIDE_BASE, base);
    for (Aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        g_hash_table_unref(tallying.by_key[aspect]);
        if (aspect != ASPECT_STATES)
            g_ptr_array_sort(comparison.changes[aspect], larger_first);
    }
    comparison.roles = pair_roles(findings_summary(base)->turns, findings_summary(source)->turns);
    return comparison;
}

void comparison_clear(Comparison *comparison)
{
    for (Aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        g_clear_pointer(&comparison->changes[aspect], g_ptr_array_unref);
    g_clear_pointer(&comparison->roles, g_array_unref);
}

bool change_is_notable(const Change *change)
{
    return fabs(change_amount(change)) * 10 >
           MAX(change->rates[SIDE_BASE], change->rates[SIDE_SOURCE]);
}

const char *change_verdict(const Change *change)
{
    if (!change->findings[SIDE_BASE])
        return "new";
    if (!change->findings[SIDE_SOURCE])
        return "gone";
    if (!change_is_notable(change))
        return "same";
    return change_amount(change) > 0 ? "worse" : "better";
}
