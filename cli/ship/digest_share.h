/* Divides a digest among the rows that stand for it: one for each set of labels, copies apart. */
#pragma once

#include "cli/findings/findings.h"
#include "cli/ship/ship_file.h"

typedef struct Share {
    const TraceProcess *process; /* one of those that it is of */
    Digest digest;               /* its lists borrow from the whole, and it cannot be added to */
} Share;

/* Of Shares, which borrow from the digest. */
GPtrArray *digest_shares(const Digest *digest);

/* Calls back with each finding of a share, which is judged without the others. */
void share_find(Share *share, const ShipFile *file,
                void (*found)(void *context, const Finding *finding), void *context);
