/* Shows how far each destination has got, from the state files on disk. */
#pragma once

#include "lib/base/error.h"

void progress_print(const char *const *state_paths, bool as_json);
bool progress_print_all(const char *state_directory, bool as_json, GError **error);
