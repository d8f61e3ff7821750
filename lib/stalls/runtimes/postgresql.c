/* PostgreSQL, which waits for a row or a table in epoll_wait, just as it waits for a query. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_LOCK, IN_USER,
     "ProcSleep LockAcquireExtended LockBufferForCleanup LWLockAcquire* LWLockWaitForVar"},
    {TRAIT_HOME, IN_USER, "secure_read"},
    {TRAIT_BACKGROUND, IN_USER,
     "WalWriterMain CheckpointerMain BackgroundWriterMain AutoVacWorkerMain StartAutoVacWorker "
     "AutoVacLauncherMain StartAutoVacLauncher"},
    {0},
};

const RuntimeTable postgresql_functions = {
    .rules = rules,
    .own_functions = "WaitEventSetWait|WaitLatch|ProcSleep|LockAcquire|LWLock|PGSemaphore",
};
