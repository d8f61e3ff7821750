/* Divides a digest into ClickHouse rows: one for each set of labels. Processes that another session
 * also records, the copies, get rows of their own. */
#pragma once

#include "cli/findings/findings.h"
#include "cli/ship/ship_file.h"

typedef struct Share {
    const TraceProcess *process; /* any one of the share's processes */
    Digest digest;               /* read-only; its lists borrow from the whole digest */
} Share;

/* Returns Shares, which borrow from the digest. */
GPtrArray *digest_shares(const Digest *digest);

/* Calls back with each finding of a share, which is judged without the others. */
void share_find(Share *share, const ShipFile *file,
                void (*found)(void *context, const Finding *finding), void *context);
