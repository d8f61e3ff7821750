/* Redis and Valkey. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {TRAIT_BACKGROUND, IN_USER, "bioProcessBackgroundJobs"},
    /* These run in the child alone. The parent's time is under redisFork. */
    {TRAIT_BACKGROUND, IN_USER, "rdbSave", "rdbSaveBackground"},
    {TRAIT_BACKGROUND, IN_USER, "rewriteAppendOnlyFile", "rewriteAppendOnlyFileBackground"},
    {0},
};

const RuntimeTable redis_functions = {
    .rules = rules,
};
