/* Reduces DWARF call frame information to unwind rules. */
#pragma once

#include "lib/arch/unwind_rule.h"

#include <elfutils/libdw.h>

/* RULE_NONE if `cfi` is NULL or does not cover the address. */
UnwindRule cfi_rule(Dwarf_CFI *cfi, uint64_t address);
