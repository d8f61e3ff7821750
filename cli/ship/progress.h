/* Shows how far each destination has got, from the ledgers on disk. */
#pragma once

#include "lib/base/error.h"

void progress_print(const char *const *ledger_paths, bool as_json);
bool progress_print_all(const char *state_directory, bool as_json, GError **error);
