/* CPython. */
#include "lib/stalls/runtimes/table.h"

#define GIL "That lock is CPython's GIL."

static const FrameRule rules[] = {
    {WAIT_LOCK, IN_USER, "take_gil PyEval_RestoreThread PyEval_AcquireThread", .reason = {GIL}},
    /* A stripped interpreter does not name take_gil where it has been made to yield. */
    {WAIT_LOCK, IN_USER, "pthread_cond_timedwait", "* _PyEval_EvalFrameDefault", {GIL}},
    {WAIT_LOCK, IN_USER, "rlock_acquire _PyRecursiveMutex_Lock* _enter_buffered_busy"},
    /*
     * CPython's queues and events wait by calling the acquire() of a lock. Up to 3.13 a `with`
     * statement goes through a bound method, which they do not. The frames between may be unnamed.
     */
    {WAIT_LOCK, IN_USER, "PyThread_acquire_lock_timed", "* * _PyObject_MakeTpCall"},
    {WAIT_LOCK, IN_USER, "PyThread_acquire_lock_timed", "* * cfunction_call"},
    {WAIT_LOCK, IN_USER, "lock_PyThread_acquire_lock", "cfunction_call"},
    {WAIT_LOCK, IN_USER, "_PyMutex_LockTimed", "* * _PyObject_MakeTpCall"},
    /* From 3.14 only the holder's stack tells: __exit__() takes arguments, and release() none. */
    {TRAIT_UNLOCKS, IN_USER, "lock_PyThread_release_lock", "method_vectorcall_VARARGS"},
    {WAIT_CHILD, IN_USER, "ThreadHandle_join"},
    {WAIT_WORK, IN_USER, "_queue_SimpleQueue_get*"},
    {TRAIT_INTERPRETER, IN_USER, "_PyEval_EvalFrameDefault"},
    {0},
};

const RuntimeTable cpython_functions = {
    .rules = rules,
    .own_functions = "_?Py|take_gil$",
};
