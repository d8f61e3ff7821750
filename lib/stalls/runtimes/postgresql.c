/* PostgreSQL, which waits for a row or a table in epoll_wait, just as it waits for a query. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_LOCK, IN_USER,
     "ProcSleep LockAcquireExtended LockBufferForCleanup LWLockAcquire* LWLockWaitForVar "
     "s_lock perform_spin_delay"},
    /* From 18 a backend waits on a latch or a ring while an I/O worker or the kernel reads for it.
     */
    {WAIT_DISK, IN_USER,
     "pgaio_io_wait pgaio_wref_wait pgaio_io_wait_for_free WaitReadBuffers WaitIO"},
    {TRAIT_HOME, IN_USER, "secure_read"},
    {TRAIT_BACKGROUND, IN_USER,
     "WalWriterMain CheckpointerMain BackgroundWriterMain AutoVacWorkerMain StartAutoVacWorker "
     "AutoVacLauncherMain StartAutoVacLauncher"},
    {0},
};

const RuntimeTable postgresql_functions = {
    .rules = rules,
    .own_functions = "WaitEventSetWait|WaitLatch|ProcSleep|LockAcquire|LWLock|PGSemaphore|"
                     "ConditionVariable|pgaio_",
};
