#include "daemon/sources/faults.h"

void translate_fault(Translator *translator, const struct weighted_record *record)
{
    TraceEvent event;
    const Thread *thread = translate_weighted(translator, record, EVENT_FAULT, &event);
    for (unsigned i = 0; thread && i < thread->view_count; i++)
        if (subscription_sources(thread->views[i].subscription) & TARGET_FAULTS)
            view_deliver_sample(&thread->views[i], &event);
}
