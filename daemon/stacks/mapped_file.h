/* Gets hold of the bytes behind a process's mapping, and of nothing else that shares its path. */
#pragma once

#include "daemon/stacks/modules.h"

/* Sets `file` to a regular file. The process may be gone. No filesystem is waited for. */
bool mapped_file_find(pid_t pid, const MappingInfo *mapping, HeldFile *file, GError **error);

/* A file with this process's vDSO, which is that of every 64-bit process; or -1. */
int mapped_file_copy_vdso(GError **error);

/* Whether it is a memfd without an ELF header, which a JIT maps once to write and once to run. */
bool mapped_file_holds_generated_code(int handle, const MappingInfo *mapping);
