/* Applies targets' births, execs, renames and mappings, in the order of the stream. */
#pragma once

#include "daemon/stream/ring_reader.h"
#include "daemon/targets/targets.h"

void lifecycle_on_birth(Targets *targets, const struct change_record *record);
void lifecycle_on_exec(Targets *targets, const struct change_record *record);
void lifecycle_on_rename(Targets *targets, const struct change_record *record);
void lifecycle_on_mapping(Targets *targets, MappingRecord *mapping);
void lifecycle_on_unmapping(Targets *targets, const struct unmapping_record *record);

/* The process has changed its cgroup or its name, so it may have other labels or match a rule. */
void lifecycle_on_notice(Targets *targets, pid_t pid);

/* The process has gained privilege, and leaves every session that is not root's. */
void lifecycle_on_privilege(Targets *targets, pid_t pid);
