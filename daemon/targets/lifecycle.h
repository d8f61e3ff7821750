/* Applies what the stream reports of targets' births, execs, renames and mappings, in time order.
 */
#pragma once

#include "daemon/targets/targets.h"

void follow_birth(Targets *targets, const struct change_record *record);
void follow_exec(Targets *targets, const struct change_record *record);
void follow_rename(Targets *targets, const struct change_record *record);
void follow_mapping(Targets *targets, const Staged *staged);

/* The process has moved, or taken a name, so its labels and the rules that it matches may differ.
 */
void follow_notice(Targets *targets, pid_t pid);

/* The process has gained privilege, and leaves every session that is not root's. */
void follow_privilege(Targets *targets, pid_t pid);
