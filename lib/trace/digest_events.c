#include "lib/trace/digest_events.h"

#include "lib/digest/digester.h"
#include "lib/trace/replay.h"

static bool add_event(void *digester, const TraceEvent *event)
{
    digester_add_event(digester, event);
    return true;
}

Digest *trace_digest_events(TraceReader *reader)
{
    g_autoptr(Digester) digester = digester_new(reader->start_ns);
    trace_replay(reader, (TraceWindow){reader->start_ns, reader->end_ns},
                 &(TraceConsumer){digester, add_event, (IntervalSink)digester_add_interval,
                                  .stall = (StallSink)digester_add_stall,
                                  .turn = (TurnSink)digester_add_turn});
    return digester_sum_up(digester, NULL, NULL, reader->end_ns);
}
