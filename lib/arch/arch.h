/*
 * The registers and conventions of the machine that this build records. BPF includes it too.
 *
 * A machine has a folder here and one in bpf/arch/, and the Makefile compiles only the build's. Its
 * abi.h defines what x86_64/abi.h does, and its C files implement the other headers of this folder.
 */
#pragma once

#if defined(__x86_64__) || defined(BPF_FOR_x86_64)
#include "lib/arch/abi/x86_64.h"
#else
#error "dial9d has not been ported to this machine"
#endif

/* A bit for each register, by its DWARF number, and one more for the canonical frame address. */
typedef unsigned long long RegisterSet;
#define REGISTER_BIT(number) (1ULL << (number))
_Static_assert(REGISTER_COUNT < 64, "a RegisterSet is too small");

/* Every page size is a multiple of this, so an aligned piece of it is all present or all absent. */
#define SMALLEST_PAGE_BYTES 4096
