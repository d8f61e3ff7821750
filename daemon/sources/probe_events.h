/* The sources --span, --tokio-polls and --usdt: what they probe, and the events of their hits. */
#pragma once

#include "daemon/sources/scheduler.h"
#include "daemon/sources/uprobes/calls.h"
#include "daemon/sources/uprobes/uprobes.h"

typedef struct ProbeEvents {
    Translator *translator;
    Uprobes *uprobes;
    Calls *calls;
} ProbeEvents;

/* Asks for the probes that the subscription's options name. */
void probe_events_request(const ProbeEvents *events, Subscription *subscription);

void translate_call(const ProbeEvents *events, const struct call_record *record);
void translate_usdt(const ProbeEvents *events, const struct usdt_record *record);
