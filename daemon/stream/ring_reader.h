/* Drains the kernel's rings, mapping reports and loss counters into one stream in time order. */
#pragma once

#include "daemon/kernel/programs.h"
#include "daemon/stacks/modules.h"
#include "daemon/stream/counters.h"
#include "daemon/stream/merge.h"

typedef struct Intake Intake;

/* The `large.record` of RECORD_MAPPING, whose header has the process as its tid. */
typedef struct StagedMapping {
    MappingInfo info;
    Module *module; /* NULL if the process was not known to be a target when this was drained */
    char path[];
} StagedMapping;

typedef bool (*IsTarget)(void *context, pid_t pid);

Intake *intake_new(Programs *programs, Modules *modules, IsTarget is_target, void *context,
                   Counters *counters, GError **error);
void intake_free(Intake *intake);

/* Listens for mappings afresh, on the CPUs that are online now. Its descriptor changes. */
bool intake_reopen_mappings(Intake *intake, GError **error);

/* These become readable when BPF wakes the daemon, and when any process maps code. */
int intake_ring_fd(const Intake *intake);
int intake_mapping_fd(const Intake *intake);

typedef struct Drained {
    uint64_t horizon_ns;   /* no record up to this time is still to come */
    bool complete;         /* false: there is more, so drain again soon */
    bool has_urgent;       /* it met misses, execs or notices, which should not wait for a tick */
    bool has_own_mappings; /* it met mappings of targets */
    bool has_other_mappings;
    bool has_children;
    bool lost_track; /* births, exits or mappings were lost */
} Drained;

/* Takes in a bounded number of records. */
Drained intake_drain(Intake *intake);

/* Stages the value that one of a process's counters had just now. */
void intake_add_reading(Intake *intake, uint64_t time_ns, pid_t pid, const TraceTopic *topic,
                        uint64_t value);

/* The earliest record up to the horizon, or NULL. It stays until intake_pop() frees it. */
Staged *intake_peek(Intake *intake, uint64_t horizon_ns);
void intake_pop(Intake *intake, Staged *staged);

/* Whether so much has piled up that nothing may be waited for any longer. */
bool intake_is_full(const Intake *intake);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Intake, intake_free)
