/* Says, in words that an operator can act on, why this host cannot run the BPF programs. */
#pragma once

#include "lib/base/error.h"

/* The checks that cost nothing: privileges, namespaces and BTF. */
bool kernel_support_check(GError **error);

/* Probes for the feature whose absence made loading fail with `error_number`. */
void kernel_support_explain(int error_number, GError **error);
