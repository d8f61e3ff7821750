/* SQLite, which waits for a database's lock by sleeping and trying again. */
#include "lib/stalls/runtimes/table.h"

#define BUSY "Another connection had the SQLite database locked, so this one slept and tried again."

static const FrameRule rules[] = {
    {WAIT_LOCK, IN_USER, "sqlite3InvokeBusyHandler sqliteDefaultBusyCallback", .reason = {BUSY}},
    /* Built as one file, SQLite leaves those two no frames. These are their callers. */
    {WAIT_LOCK, IN_USER,
     "sqlite3BtreeBeginTrans btreeBeginTrans sqlite3PagerBegin sqlite3PagerSharedLock "
     "sqlite3PagerCommitPhaseOne pager_wait_on_lock walTryBeginRead walBusyLock",
     .reason = {BUSY}, .needs = WAIT_SLEEP},
    {0},
};

const RuntimeTable sqlite_functions = {
    .rules = rules,
    .own_modules = "libsqlite3.so*",
};
