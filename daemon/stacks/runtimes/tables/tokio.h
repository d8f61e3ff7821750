/* The functions by which Tokio polls and wakes its tasks. */
#pragma once

#include "lib/symbols/runtime_knowledge.h"

extern const TaskRuntime tokio_runtime;
