/* The worker's side of daemon/stacks/code_reader.h. */
#pragma once

#include "daemon/worker/messages.h"

/* Reads the code around an address from a descriptor of /proc/PID/mem, and works out its rule. */
UnwindRule generated_code_rule(int memory, const CodeRequest *request);
