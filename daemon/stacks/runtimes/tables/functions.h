/* The functions of language runtimes that unwinding and probing must know by name. */
#pragma once

#include "lib/symbols/runtime_knowledge.h"

/* For elf_file_know_runtimes(). */
extern const RuntimeKnowledge runtime_knowledge;
