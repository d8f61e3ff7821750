#include "daemon/stacks/address_space.h"

#include "daemon/base/procfs.h"
#include "daemon/stacks/mapping_tree.h"
#include "lib/base/clock.h"

#include <stdio.h>
#include <sys/sysmacros.h>

/*
 * A signature outlives its code until the daemon hears of the change, and its hits until then have
 * no stack. Code that took other code's place may go as quickly, so it first has to last this long.
 */
#define SETTLING_NS (100 * NS_PER_MS)

/* Code that is mapped this soon after other code has gone is taken to be its successor. */
#define SUCCESSION_NS NS_PER_S

/* A process may have 65,530 mappings by default. */
#define SPARE_MAPPINGS 65536

struct AddressSpace {
    pid_t pid;
    MappingTree *mappings;
    size_t map_count;    /* how many have been added */
    size_t listed_count; /* how many of those came from /proc */
    uint64_t unsettled_until_ns;
    uint64_t code_space; /* what the CodeReader knows it as, or 0 */
    bool has_met_unknown_code;
};

typedef struct Walk {
    AddressSpace *space;
    uint64_t time_ns;
    uint64_t settled_ns; /* of all the code that it has passed */
    bool has_met_folded_code;
    GPtrArray *sites; /* if not NULL, gets each that is found */
} Walk;

/* What a change has taken out of a space. */
typedef struct Removal {
    const Mapping *added; /* in its place, or NULL */
    bool has_other_code;
    bool was_walked;
} Removal;

AddressSpace *address_space_new(pid_t pid)
{
    AddressSpace *space = g_new(AddressSpace, 1);
    *space = (AddressSpace){.pid = pid};
    return space;
}

AddressSpace *address_space_fork(const AddressSpace *parent, pid_t child)
{
    AddressSpace *space = g_new(AddressSpace, 1);
    *space = (AddressSpace){.pid = child, .mappings = mapping_tree_copy(parent->mappings)};
    return space;
}

void address_space_free(AddressSpace *space)
{
    if (space)
        mapping_tree_free(space->mappings);
    g_free(space);
}

static bool same_code(const Mapping *a, const Mapping *b)
{
    return a->module == b->module && a->bias == b->bias;
}

static void note_removed(void *context, const Mapping *mapping)
{
    Removal *removal = context;
    removal->has_other_code |= !removal->added || !same_code(mapping, removal->added);
    removal->was_walked |= mapping->was_walked;
}

static Removal replace(AddressSpace *space, uint64_t start, uint64_t end, const Mapping *added)
{
    Removal removal = {added};
    g_autoptr(MappingTree) removed = mapping_tree_replace(&space->mappings, start, end, added);
    mapping_tree_each(removed, note_removed, &removal);
    return removal;
}

bool address_space_map(AddressSpace *space, const MappingInfo *mapping, Module *module)
{
    Mapping added = {
        .start = mapping->start,
        .end = mapping->end,
        .bias = module_is_anonymous(module) ? 0 : mapping->start - mapping->offset,
        .module = module,
    };
    /* A JIT announces the same pages each time that it makes them executable again. */
    const Mapping *present = mapping_tree_find(space->mappings, added.start);
    if (added.start >= added.end ||
        (present && present->end >= added.end && same_code(present, &added)))
        return false;

    space->map_count++;
    Removal removal = replace(space, added.start, added.end, &added);
    Mapping *placed = mapping_tree_find(space->mappings, added.start);
    placed->was_walked = removal.was_walked;
    if (removal.has_other_code || mapping->time_ns < space->unsettled_until_ns)
        placed->settled_ns = mapping->time_ns + SETTLING_NS;
    return removal.has_other_code;
}

bool address_space_unmap(AddressSpace *space, uint64_t start, uint64_t end, uint64_t time_ns)
{
    if (start >= end || !replace(space, start, end, NULL).was_walked)
        return false;
    space->unsettled_until_ns = time_ns + SUCCESSION_NS;
    return true;
}

/* Parses "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH", if it is executable. */
static bool parse_executable_mapping(char *line, MappingInfo *mapping)
{
    char *rest;
    *mapping = (MappingInfo){.start = g_ascii_strtoull(line, &rest, 16)};
    if (*rest != '-')
        return false;
    mapping->end = g_ascii_strtoull(rest + 1, &rest, 16);
    if (strlen(rest) < strlen(" rwxp") || rest[3] != 'x')
        return false;
    mapping->offset = g_ascii_strtoull(rest + strlen(" rwxp"), &rest, 16);
    unsigned major_number = g_ascii_strtoull(rest, &rest, 16);
    if (*rest != ':')
        return false;
    mapping->device = makedev(major_number, g_ascii_strtoull(rest + 1, &rest, 16));
    mapping->inode = g_ascii_strtoull(rest, &rest, 10);
    rest[strcspn(rest, "\n")] = '\0';
    mapping->path = rest + strspn(rest, " ");
    return true;
}

AddressSpace *address_space_read(Modules *modules, pid_t pid, GError **error)
{
    pid_t thread = process_live_thread(pid);
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", thread);
    FILE *maps = fopen(path, "re");
    if (!maps) {
        fail_errno(error, "cannot read the mappings of process %d", pid);
        return NULL;
    }

    g_autoptr(AddressSpace) space = address_space_new(pid);
    g_autofree char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        MappingInfo mapping;
        if (parse_executable_mapping(line, &mapping)) {
            g_autoptr(Module) module = modules_open(modules, thread, &mapping);
            address_space_map(space, &mapping, module);
        }
    }
    space->listed_count = space->map_count;
    bool complete =
        !ferror(maps) || fail_errno(error, "cannot read the mappings of process %d", pid);
    fclose(maps);
    return complete ? g_steal_pointer(&space) : NULL;
}

static bool find_site(void *context, uint64_t address, const CodeSite **site)
{
    Walk *walk = context;
    Mapping *mapping = mapping_tree_find(walk->space->mappings, address);
    *site = NULL;
    if (!mapping)
        return true;
    mapping->was_walked = true;
    walk->settled_ns = MAX(walk->settled_ns, mapping->settled_ns);
    ModulePlace place = {walk->space->pid, mapping->start, mapping->end, walk->time_ns};
    *site = module_site(mapping->module, address - mapping->bias, &place);
    walk->has_met_folded_code |= *site && site_is_folded(*site);
    if (walk->sites && *site)
        g_ptr_array_add(walk->sites, (void *)*site);
    return *site != NULL;
}

static bool contains(void *walk, uint64_t address)
{
    return mapping_tree_find(((const Walk *)walk)->space->mappings, address) != NULL;
}

static const UnwindRule *read_rule(void *context, uint64_t address, bool is_return)
{
    const Walk *walk = context;
    AddressSpace *space = walk->space;
    const Mapping *mapping = mapping_tree_find(space->mappings, address - is_return)
                                 ?: mapping_tree_find(space->mappings, address - 1);
    CodeReader *reader = module_code_reader(mapping->module);
    if (!space->code_space)
        space->code_space = code_reader_new_space(reader);
    CodeQuestion question = {space->code_space, space->pid,   address,      is_return,
                             mapping->start,    mapping->end, walk->time_ns};
    return code_reader_rule(reader, &question);
}

/* The sites are in the order of the stack, but a walk may look at some that it leaves out. */
static const TraceStack *name_folded_frames(const TraceStack *stack, const GPtrArray *sites)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func(trace_release);
    const CodeSite *const *next = (const CodeSite *const *)sites->pdata;
    const CodeSite *const *end = next + sites->len;
    for (uint32_t i = 0; i < stack->depth; i++) {
        const CodeSite *const *own = next;
        while (own < end && (*own)->frames[0] != stack->frames[i])
            own++;
        next = own < end ? own + 1 : next;
        bool has_caller = own + 1 < end && i + 1 < stack->depth && site_is_folded(*own) &&
                          own[1]->frames[0] == stack->frames[i + 1];
        g_ptr_array_add(frames, has_caller ? (void *)site_frame_called_by(own[0], own[1])
                                           : trace_ref(stack->frames[i]));
    }
    return trace_stack_intern(&(TraceStack){.end = stack->end,
                                            .depth = stack->depth,
                                            .frames = (const TraceFrame *const *)frames->pdata});
}

/* Few stacks have folded code, so only those are walked again to note their sites. */
static bool unwind_folded(const CodeMap *code, const StackCopy *copy, Unwound *unwound)
{
    g_autoptr(GPtrArray) sites = ((Walk *)code->context)->sites = g_ptr_array_new();
    trace_unref(unwound->stack);
    if (!unwind_stack(code, copy, unwound))
        return false;
    const TraceStack *marked = unwound->stack;
    unwound->stack = name_folded_frames(marked, sites);
    trace_unref(marked);
    return true;
}

bool address_space_unwind(AddressSpace *space, const StackCopy *copy, Unwound *unwound)
{
    Walk walk = {.space = space, .time_ns = copy->time_ns};
    CodeMap code = {find_site, contains, &walk, read_rule};
    if (!unwind_stack(&code, copy, unwound) ||
        (walk.has_met_folded_code && !unwind_folded(&code, copy, unwound)))
        return false;
    unwound->repeatable &= copy->time_ns >= walk.settled_ns;
    space->has_met_unknown_code |= unwound->stack->end == STACK_CUT_UNMAPPED;
    return true;
}

pid_t address_space_pid(const AddressSpace *space)
{
    return space->pid;
}

typedef struct ModuleVisit {
    pid_t pid;
    ModuleVisitor visit;
    void *context;
} ModuleVisit;

static void visit_module(void *context, const Mapping *mapping)
{
    const ModuleVisit *each = context;
    each->visit(each->context, mapping->module,
                &(ModulePlace){each->pid, mapping->start, mapping->end});
}

void address_space_each_module(const AddressSpace *space, ModuleVisitor visit, void *context)
{
    mapping_tree_each(space->mappings, visit_module, &(ModuleVisit){space->pid, visit, context});
}

bool address_space_has_met_unknown_code(const AddressSpace *space)
{
    return space && space->has_met_unknown_code;
}

bool address_space_is_overgrown(const AddressSpace *space)
{
    return space && space->map_count > 2 * space->listed_count + SPARE_MAPPINGS;
}
