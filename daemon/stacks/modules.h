/* The files that targets have mapped, with what the worker has said about addresses in them. */
#pragma once

#include "daemon/stacks/code_reader.h"
#include "daemon/stacks/unwind.h"
#include "daemon/worker/file_reader.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct Modules Modules;
typedef struct Module Module;

/* An executable mapping, as PERF_RECORD_MMAP2 or /proc/PID/maps describes it. */
typedef struct MappingInfo {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    dev_t device;
    uint64_t inode;
    uint64_t time_ns; /* when it was made, or 0 */
    const char *path;
    uint32_t generation; /* of the inode, or 0 if it is not known */
} MappingInfo;

/* `answered` runs from the main loop when an unwind that had to wait is worth trying again. */
Modules *modules_new(void (*answered)(void *context), void *context, GError **error);

/* Address spaces and references to modules must go first. */
void modules_free(Modules *modules);

/*
 * Gets hold of the file behind a mapping of `pid`, which may be gone already, and returns a new
 * reference. It waits for no worker or filesystem, and never fails: a module that cannot be read
 * knows why.
 */
Module *modules_open(Modules *modules, pid_t pid, const MappingInfo *mapping);
Module *module_ref(Module *module);
void module_unref(Module *module);

/* Whether it stands for code that no file holds. The offsets of such code are its addresses. */
bool module_is_anonymous(const Module *module);

/* What gives the rules of an anonymous module, which differ from one process to the next. */
CodeReader *module_code_reader(const Module *module);

/* Where a process has a module, in case its file has to be opened again. */
typedef struct ModulePlace {
    pid_t pid;
    uint64_t start;
    uint64_t end;
    uint64_t time_ns; /* at which it ran the code in question */
} ModulePlace;

/* NULL if the worker has yet to answer. A site lasts until the main loop or modules_tidy runs. */
const CodeSite *module_site(Module *module, uint64_t offset, const ModulePlace *place);

/* Whether a site that module_site() has given is in code that several functions were folded into.
 */
bool site_is_folded(const CodeSite *site);

/* A new reference to its frame, under the name by which `caller` calls it if that is known. */
const TraceFrame *site_frame_called_by(const CodeSite *folded, const CodeSite *caller);

/* A handle of its file, as file_handle.h has them, for the caller to close; or -1. */
int module_open_file(Module *module, const ModulePlace *place);

/* Whether its file has been overwritten in place. False if that is not open at present. */
bool module_has_changed(const Module *module);

const char *module_path(const Module *module);
const struct stat *module_status(const Module *module);
uint64_t module_id(const Module *module);
unsigned module_references(const Module *module);

/* Call about once a second: it lets go of unused files and keeps the caches within bounds. */
void modules_tidy(Modules *modules);

WorkerUsage modules_worker_usage(const Modules *modules);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Modules, modules_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Module, module_unref)
