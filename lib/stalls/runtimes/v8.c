/* V8, Node.js and libuv. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_WORK, IN_USER, "uv_sem_wait"},
    {TRAIT_BACKGROUND, IN_USER,
     "*PlatformWorkerThread* *DelayedTaskScheduler* *StartIoThreadMain* *Watchdog::Run* "
     "v8::platform::DefaultWorkerThreadsTaskRunner::* v8::internal::SamplingEventsProcessor::Run"},
    {0},
};

const RuntimeTable v8_functions = {
    .rules = rules,
    .own_functions = "Builtins_|v8::(?:Function::Call|internal::(?:Execution::|\\(anonymous "
                     "namespace\\)::Invoke))",
};
