/* HotSpot, the JVM of OpenJDK. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    /* The first is any thread that has been stopped, and the second the one that asked for it. */
    {WAIT_STOPPED, IN_USER,
     "SafepointSynchronize::block VMThread::execute VMThread::wait_until_executed",
     .reason = {"The JVM had stopped its threads at a safepoint.", REASON_SAFEPOINT, "VM_*::doit"}},
    {WAIT_LOCK, IN_USER,
     "ObjectMonitor::enter* ObjectMonitor::EnterI ObjectMonitor::ReenterI ObjectMonitor::reenter*"},
    {WAIT_SLEEP, IN_USER, "JVM_Sleep*"},
    {WAIT_WORK, IN_USER, "PosixSemaphore::*wait"},
    {TRAIT_BACKGROUND, IN_USER,
     "CompileBroker::compiler_thread_loop VMThread::run VMThread::loop GangWorker::* "
     "WorkerThread::run "
     "ConcurrentGCThread::run WatcherThread::run ServiceThread::* MonitorDeflationThread::* "
     "NMethodSweeper::sweeper_loop"},
    {0},
};

const RuntimeTable hotspot_functions = {
    .rules = rules,
    .own_functions = "os::|Platform(?:Event|Monitor)::|Parker::|PosixSemaphore::",
};
