/* HotSpot, the JVM of OpenJDK. */
#include "lib/stalls/runtimes/table.h"

#define SAFEPOINT                                                                                  \
    {                                                                                              \
        "The JVM had stopped its threads at a safepoint.", REASON_SAFEPOINT, "VM_*::doit"          \
    }

static const FrameRule rules[] = {
    {WAIT_STOPPED, IN_USER, "SafepointSynchronize::block", .reason = SAFEPOINT},
    /* The thread that asked for the operation. */
    {WAIT_STOPPED, IN_USER, "VMThread::execute VMThread::wait_until_executed", .reason = SAFEPOINT,
     .unless = TRAIT_NO_SAFEPOINT},
    /* ZGC's marking and its rendezvous with the collector's threads go through the VM thread too.
     */
    {TRAIT_NO_SAFEPOINT, IN_USER,
     "Handshake::execute ZMark::* XMark::* Z*::process_non_strong_references"},
    {WAIT_LOCK, IN_USER,
     "ObjectMonitor::enter* ObjectMonitor::EnterI ObjectMonitor::ReenterI ObjectMonitor::reenter*"},
    {WAIT_SLEEP, IN_USER, "JVM_Sleep*"},
    {WAIT_WORK, IN_USER, "PosixSemaphore::*wait"},
    {TRAIT_BACKGROUND, IN_USER,
     "CompileBroker::compiler_thread_loop VMThread::run VMThread::loop GangWorker::* "
     "WorkerThread::run ConcurrentGCThread::run WatcherThread::run ServiceThread::* "
     "MonitorDeflationThread::* "
     "NMethodSweeper::sweeper_loop NotificationThread::* StringDedupThread::* "
     "TrainingReplayThread::* "
     "NativeHeapTrimmerThread::run AsyncLogWriter::run JfrThreadSampler::run JfrSamplerThread::run "
     "recorderthread_entry attach_listener_thread_entry AttachListenerThread::* "
     "signal_thread_entry"},
    {0},
};

const RuntimeTable hotspot_functions = {
    .rules = rules,
    .own_functions = "os::|Platform(?:Event|Monitor)::|Parker::|PosixSemaphore::",
};
