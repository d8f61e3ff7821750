/* Takes from the calling process all that the worker does not need. */
#pragma once

#include "lib/base/error.h"

/*
 * Afterwards the process can compute within a memory cap, read the descriptors that it is sent and
 * talk on WORKER_SOCKET. It is killed when its parent ends. It must have one thread.
 */
bool confine_worker(GError **error);
