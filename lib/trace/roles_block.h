/* The payload of a roles block: what a stall detector had learnt at the checkpoint before it. */
#pragma once

#include "lib/stalls/detector.h"
#include "lib/trace/dictionary.h"

void roles_encode(const StallDetector *detector, uint64_t time_ns, Dictionary *dictionary,
                  GString *payload);

/*
 * Replaces what the detector knows. Its timeline must have the checkpoint's threads. Returns false
 * if the payload is malformed, and the detector then knows a part of it.
 */
bool roles_decode(Cursor payload, const Dictionary *dictionary, uint64_t time_ns,
                  StallDetector *detector);

/* The same, from another detector, whose clock may differ. */
void roles_copy(const StallDetector *from, uint64_t from_ns, StallDetector *to, uint64_t to_ns);
