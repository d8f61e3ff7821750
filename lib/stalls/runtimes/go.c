/* Go's runtime and standard library. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_LOCK, IN_USER, "runtime.lock2"},
    {WAIT_WORK, IN_USER, "runtime.notesleep runtime.notetsleep*"},
    /* A goroutine that blocks in a system call gives its queue to another thread. */
    {TRAIT_HOME, IN_USER, "runtime.*"},
    {TRAIT_BACKGROUND, IN_USER,
     "runtime.sysmon runtime.gcBgMarkWorker* runtime.bgsweep runtime.bgscavenge"},
    {0},
};

const RuntimeTable go_functions = {
    .rules = rules,
    .own_functions =
        "(?:runtime|syscall|os|sync|bufio|bytes|compress|context|crypto|database|encoding|fmt|"
        "hash|internal|io|log|math|net|reflect|regexp|sort|strconv|strings|time|vendor)[./]",
    .blind_spot = "A goroutine that waits for a mutex, a channel or the network leaves only a "
                  "parked thread, so such waits cannot be seen here. Go's block profile has them.",
};
