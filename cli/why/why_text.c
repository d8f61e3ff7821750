#include "cli/analysis/stack_names.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/why/chain_words.h"
#include "cli/why/stack_line.h"
#include "cli/why/why.h"
#include "lib/base/units.h"

#define STACK_LINE_BYTES 240
#define MARGIN 3
#define TIME_COLUMNS 15
#define INDENT 2

/* Parts below this fraction of the stall are added up on one line, so few can be listed. */
#define MINOR_FRACTION 25
#define MINOR_OWN_FRACTION 200 /* for the stalled thread's own wait for a CPU */
#define MAX_DEPTH 3

/* Frees the sentence, which may be NULL. */
static void print_sentence(char *sentence)
{
    if (sentence)
        output_line("%*s%s", MARGIN, "", sentence);
    g_free(sentence);
}

static void print_stack(const Answer *answer, int column, const TraceStack *stack)
{
    g_autofree char *line =
        answer->prints_whole_stacks ? whole_stack_line(stack) : stack_line(stack, STACK_LINE_BYTES);
    if (!line)
        return;
    fputs(output_style(STYLE_DIM), stdout);
    output_line("%*s%s", column + INDENT, "", line);
    fputs(output_style(STYLE_PLAIN), stdout);
}

static void print_row(const Chain *chain, uint64_t duration_ns, unsigned depth, const char *text)
{
    double percent = 100.0 * (double)duration_ns / (double)chain_duration_ns(chain);
    output_line("%*s%8s %3.0f%%  %*s%s", MARGIN, "", duration_text(duration_ns).text, percent,
                (int)depth * INDENT, "", text);
}

static bool is_own(const Chain *chain, const ChainPart *part)
{
    return !stall_is_stretch(&chain->stall) && !part->above && part->thread &&
           trace_thread_identity_equal(part->thread, chain->stall.interval.thread);
}

static int column_at(unsigned depth)
{
    return MARGIN + TIME_COLUMNS + (int)depth * INDENT;
}

static void print_wait(const Answer *answer, const Chain *chain, const ChainPart *part)
{
    g_autofree char *sentence = part_sentence(part);
    if (part->depth <= MAX_DEPTH)
        output_line("%*s%s", column_at(part->depth), "",
                    part->depth < MAX_DEPTH ? sentence
                                            : "through further waits, which --json lists:");
    /* Where a turn waited is the stalled thread's own place in the story. */
    if (stall_is_stretch(&chain->stall) && !part->above)
        print_stack(answer, column_at(0), part->stack);
}

static void print_part(const Answer *answer, const Chain *chain, const ChainPart *part)
{
    unsigned depth = MIN(part->depth, MAX_DEPTH + 1);
    bool is_afterwards =
        is_own(chain, part) && part->kind != PART_WAIT && chain->stall.kind == STALL_WAIT;
    g_autofree char *sentence = part_sentence(part);
    g_autofree char *text = g_strconcat(is_afterwards ? "then " : "", sentence, NULL);
    fputs(output_style(part == chain->cause ? STYLE_WARNING : STYLE_PLAIN), stdout);
    print_row(chain, part->duration_ns, depth, text);
    fputs(output_style(STYLE_PLAIN), stdout);
    if (part == chain->cause && !is_own(chain, part))
        print_stack(answer, column_at(depth), part->stack);
}

/* The parts that are worth a line, and the waits that lead to them. */
static GHashTable *choose_parts(const Chain *chain)
{
    GHashTable *chosen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < chain->parts->len; i++) {
        ChainPart *part = chain->parts->pdata[i];
        uint64_t minor_ns =
            chain_duration_ns(chain) / (is_own(chain, part) ? MINOR_OWN_FRACTION : MINOR_FRACTION);
        if (part != chain->cause && (part->kind == PART_OTHER || part->duration_ns <= minor_ns))
            continue;
        for (; part; part = part->above)
            g_hash_table_add(chosen, part);
    }
    return chosen;
}

static void print_parts(const Answer *answer, const Chain *chain)
{
    g_autoptr(GHashTable) chosen = choose_parts(chain);
    uint64_t minor_ns = 0;
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        if (!g_hash_table_contains(chosen, part))
            minor_ns += part->duration_ns;
        else if (part->is_followed)
            print_wait(answer, chain, part);
        else
            print_part(answer, chain, part);
    }
    if (minor_ns)
        print_row(chain, minor_ns, 0, "in smaller parts");
    if (chain->cause && chain->cause->duration_ns < chain_duration_ns(chain) / 3 * 2)
        print_sentence(activities_sentence(chain));
}

static void print_notes(int column, const GPtrArray *notes)
{
    for (guint i = 0; i < notes->len; i++)
        output_line("%*s%s", column, "", (const char *)notes->pdata[i]);
}

static void print_chain(const Answer *answer, const Chain *chain, guint number)
{
    const Interval *stall = &chain->stall.interval;
    fputs(output_style(STYLE_BOLD), stdout);
    output_line("%u. %s from %s, in %s (PID %u, tid %u)", number,
                duration_text(chain_duration_ns(chain)).text,
                date_time_text(answer->clock, stall->entered_ns).text, thread_name(stall->thread),
                stall->thread->process->pid, stall->thread->tid);
    fputs(output_style(STYLE_PLAIN), stdout);

    print_sentence(cause_sentence(chain));
    print_sentence(stall_sentence(chain));
    if (!stall_is_stretch(&chain->stall) || !chain->cause)
        print_stack(answer, MARGIN, stall->stack);
    print_sentence(waker_sentence(stall->waker, stall->waker_stack));
    print_parts(answer, chain);

    print_sentence(ending_sentence(chain));
    print_sentence(others_sentence(chain));
    g_autoptr(GPtrArray) notes = chain_notes(chain);
    print_notes(MARGIN, notes);
}

void answer_print(const Answer *answer)
{
    for (guint i = 0; i < answer->chains->len && !output_is_closed(); i++) {
        if (i)
            putchar('\n');
        print_chain(answer, answer->chains->pdata[i], i + 1);
    }
    if (answer->chains->len && answer->notes->len)
        putchar('\n');
    print_notes(0, answer->notes);
}
