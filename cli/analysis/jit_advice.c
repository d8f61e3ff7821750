#include "cli/analysis/jit_advice.h"

#include "lib/events/names_only.h"

#define ERLANG_FIX "run Erlang with +JPperf true"

static const struct {
    const char *names[5]; /* globs for its programs and libraries, and then NULL */
    JitAdvice advice;
} runtimes[] = {
    {{"java", "libjvm.so"},
     {"run Java with -XX:+PreserveFramePointer", "run 'jcmd PID Compiler.perfmap'"}},
    {{"node", "nodejs", "libnode.so*"}, {NULL, "run Node.js with --perf-basic-prof"}},
    {{"dotnet", "libcoreclr.so"}, {NULL, "run .NET with DOTNET_PerfMapEnabled=1"}},
    {{"beam.smp"}, {ERLANG_FIX, ERLANG_FIX}},
};

static const JitAdvice *advice_by_name(const char *name)
{
    for (size_t i = 0; name && i < G_N_ELEMENTS(runtimes); i++) {
        for (const char *const *glob = runtimes[i].names; *glob; glob++) {
            if (g_pattern_match_simple(*glob, name))
                return &runtimes[i].advice;
        }
    }
    return NULL;
}

JitAdvice jit_advice(const TraceProcess *process, const TraceStack *stack)
{
    const JitAdvice *advice = NULL;
    const TraceModule *last = NULL;
    for (uint32_t i = 0; !advice && i < stack->depth; i++) {
        const TraceModule *module = stack->frames[i]->module;
        if (module && module != last)
            advice = advice_by_name(module_name(module));
        last = module;
    }
    if (!advice)
        advice = advice_by_name(process->name);
    return advice ? *advice : (JitAdvice){0};
}
