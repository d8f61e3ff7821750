/* The payload of a digest block. Its times count back from the digest's end. */
#pragma once

#include "lib/digest/digest.h"
#include "lib/trace/dictionary.h"

void digest_encode(const Digest *digest, Dictionary *dictionary, GString *payload);
Digest *digest_decode(Cursor payload, const Dictionary *dictionary, uint64_t start_ns,
                      uint64_t end_ns, GError **error);
