/* Finds the processes that standing rules select. */
#pragma once

#include "daemon/targets/targets.h"

/* Tells BPF what the subscriptions' rules need to hear of. */
void rules_watch(Targets *targets);

/* Each starts to record the matches as they are now: of one rule, or of one process. */
void rules_apply_to_all(Targets *targets, Subscription *subscription);
void rules_apply_to(Targets *targets, pid_t pid);

/* Subscribes each rule that a target matches, as of the exec that the stream has reached. */
void rules_apply_at_exec(Targets *targets, Process *process, uid_t uid);
