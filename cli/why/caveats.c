#include "cli/why/caveats.h"

#include "cli/why/chain.h"

#define MAX_GAPS 10000

static bool add_event(void *context, const TraceEvent *event)
{
    Caveats *caveats = context;
    incidents_add(&caveats->incidents, event);
    if (event->type == EVENT_COUNTER)
        steal_add(&caveats->steal, event);
    return true;
}

static void add_interval(void *context, const Interval *interval)
{
    Caveats *caveats = context;
    if (!thread_filter_matches(caveats->filter, interval->thread))
        return;
    coverage_add(&caveats->coverage, interval);
    caveats->is_cut_off |= interval->end_ns == caveats->until_ns &&
                           interval->entered_ns <= caveats->coverage.window.until_ns &&
                           (interval->is_stall || interval->state == THREAD_RUNNABLE ||
                            interval->state == THREAD_RUNNING);
}

static void add_hole(void *caveats, const TraceHole *hole)
{
    incidents_add_hole(&((Caveats *)caveats)->incidents, hole->start_ns, hole->end_ns,
                       hole->is_reboot);
}

static void add_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    Caveats *caveats = context;
    incidents_end(&caveats->incidents, digest->start_ns);
    incidents_merge(&caveats->incidents, &digest->incidents);
}

static void begin_stretch(void *context, const TraceSegment *segment, const Checkpoint *states,
                          G_GNUC_UNUSED bool carries_on)
{
    Caveats *caveats = context;
    incidents_resume(&caveats->incidents, states);
    caveats->steal.cpu_count = segment->origin.cpu_count;
}

Caveats caveats_read(Selection *selection, TraceWindow during, uint64_t shortest_ns)
{
    TraceReader *reader = selection->reader;
    for (uint64_t margin_ns = READING_MARGIN_NS;; margin_ns *= READING_MARGIN_GROWTH) {
        uint64_t until_ns = MIN(during.until_ns + margin_ns, reader->end_ns);
        TraceWindow window = during;
        trace_reader_window(reader, (int64_t)(during.since_ns - READING_MARGIN_NS),
                            (int64_t)until_ns, &window);
        Caveats caveats = {&selection->filter, incidents_make(MAX_GAPS),
                           coverage_make(during, MIN(shortest_ns, SHORTEST_STALL_NS)), steal_make(),
                           window.until_ns};
        trace_replay(reader, window,
                     &(TraceConsumer){&caveats, add_event, add_interval, add_hole, add_digest,
                                      begin_stretch});
        incidents_end(&caveats.incidents, window.until_ns);
        if (until_ns == reader->end_ns || !caveats.is_cut_off)
            return caveats;
        caveats_clear(&caveats);
    }
}

void caveats_clear(Caveats *caveats)
{
    incidents_clear(&caveats->incidents);
    coverage_clear(&caveats->coverage);
    steal_clear(&caveats->steal);
}

char *caveats_steal_sentence(const Caveats *caveats, const GPtrArray *chains,
                             const ReaderClock *clock)
{
    Stolen stolen = steal_during(&caveats->steal, caveats->coverage.window);
    for (guint i = 0; i < chains->len && !stolen.stolen_ns; i++) {
        const Stall *stall = &((const Chain *)chains->pdata[i])->stall;
        stolen = steal_around_stall(&caveats->steal, stall_start_ns(stall), stall_length_ns(stall));
    }
    return stolen_sentence(&caveats->steal, stolen, clock);
}
