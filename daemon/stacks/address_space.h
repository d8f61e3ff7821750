/* The executable mappings of one process between two execs. Changes arrive in time order. */
#pragma once

#include "daemon/stacks/modules.h"
#include "daemon/stacks/unwind.h"

typedef struct AddressSpace AddressSpace;

AddressSpace *address_space_new(pid_t pid);
AddressSpace *address_space_fork(const AddressSpace *parent, pid_t child);
void address_space_free(AddressSpace *space);

/* Builds the space from /proc as it is now. The process's main thread may have exited. */
AddressSpace *address_space_read(Modules *modules, pid_t pid, GError **error);

/* Returns whether this put different code at an address that already had some. */
bool address_space_map(AddressSpace *space, const MappingInfo *mapping, Module *module);

/* Returns whether a walk had passed through any of the code that this takes away. */
bool address_space_unmap(AddressSpace *space, uint64_t start, uint64_t end, uint64_t time_ns);

pid_t address_space_pid(const AddressSpace *space);

/* Visits each mapping, so a module may come more than once. */
typedef void (*ModuleVisitor)(void *context, Module *module, const ModulePlace *place);
void address_space_each_module(const AddressSpace *space, ModuleVisitor visit, void *context);

/* Whether a walk has met code in no known mapping, as it does after mremap. */
bool address_space_has_met_unknown_code(const AddressSpace *space);

/* Whether so much has been mapped that most of it may be gone: generated code goes unreported. */
bool address_space_is_overgrown(const AddressSpace *space);

/* Returns false, without waiting, if the worker has yet to answer: try again once it has. */
bool address_space_unwind(AddressSpace *space, const StackCopy *copy, Unwound *unwound);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressSpace, address_space_free)
