/* Folds the victims of one cause into one entry. */
#pragma once

#include "cli/why/chain.h"

/* So many stalls beyond those asked for may be folded into them. */
#define MAX_FOLDED 256

/*
 * Takes chains that are ranked and not yet explained. Leaves at most `limit` entries, explained,
 * each with the stalls that had its cause at the same time as its `others`.
 */
void chains_explain_and_fold(TraceReader *reader, GPtrArray *chains, unsigned limit);
