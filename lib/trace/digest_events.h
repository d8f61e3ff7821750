/* Makes the digest that the daemon would have made of a segment. */
#pragma once

#include "lib/trace/reader.h"

/* Of all the reader's events, for the caller to free. */
Digest *trace_digest_events(TraceReader *reader);
