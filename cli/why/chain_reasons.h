/* What the kernel or a runtime was up to in a stall, where the stacks of its chain show that. */
#pragma once

#include "cli/why/chain.h"

/* A new sentence for each reason that accounts for a good part of the stall, the largest first. */
GPtrArray *chain_reasons(const Chain *chain);
