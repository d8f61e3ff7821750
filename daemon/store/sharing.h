/*
 * Lets one group, the shipper's, read the traces. The directories sessions/ and snapshots/ say
 * whether there is one, and whatever is created below them takes after its parent. The service may
 * not set the set-group-ID bit, which would do the same.
 */
#pragma once

#include "lib/base/error.h"

/* Opens the traces that are there to the group, or closes them if there is no such group. */
bool sharing_set_group(const char *data_directory, const char *group_name, GError **error);

/* Call on each new file or directory of traces, which starts out closed to all but its owner. */
void sharing_inherit(const char *path);
