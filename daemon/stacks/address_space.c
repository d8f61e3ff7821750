#include "daemon/stacks/address_space.h"

#include "daemon/base/procfs.h"
#include "daemon/stacks/mapped_file.h"
#include "lib/base/clock.h"

#include <stdio.h>
#include <sys/sysmacros.h>

/*
 * A signature outlives its code until the daemon hears of the change, and its hits until then have
 * no stack. Code that took other code's place may go as quickly, so it first has to last this long.
 */
#define SETTLING_NS (100 * NS_PER_MS)

typedef struct Mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address minus this is an offset in the module */
    uint64_t settled_ns;
    Module *module;
} Mapping;

/* Sorted and disjoint. Forks share one list until either maps something. */
typedef struct MappingList {
    GArray *array;
    unsigned sharers;
} MappingList;

struct AddressSpace {
    pid_t pid;
    MappingList *list;
    uint64_t code_space; /* what the CodeReader knows it as, or 0 */
    bool has_met_unknown_code;
};

typedef struct Walk {
    AddressSpace *space;
    uint64_t time_ns;
    uint64_t settled_ns; /* of all the code that it has passed */
} Walk;

static void mapping_clear(void *mapping)
{
    module_unref(((Mapping *)mapping)->module);
}

static MappingList *list_new(void)
{
    MappingList *list = g_new(MappingList, 1);
    *list = (MappingList){.array = g_array_new(false, false, sizeof(Mapping)), .sharers = 1};
    g_array_set_clear_func(list->array, mapping_clear);
    return list;
}

static void list_release(MappingList *list)
{
    if (--list->sharers > 0)
        return;
    g_array_unref(list->array);
    g_free(list);
}

static Mapping *mapping_at(const AddressSpace *space, size_t index)
{
    return &g_array_index(space->list->array, Mapping, index);
}

static void insert(GArray *array, size_t index, Mapping mapping)
{
    module_ref(mapping.module);
    g_array_insert_val(array, index, mapping);
}

static GArray *writable_mappings(AddressSpace *space)
{
    if (space->list->sharers > 1) {
        MappingList *own = list_new();
        for (size_t i = 0; i < space->list->array->len; i++)
            insert(own->array, i, *mapping_at(space, i));
        list_release(space->list);
        space->list = own;
    }
    return space->list->array;
}

AddressSpace *address_space_new(pid_t pid)
{
    AddressSpace *space = g_new(AddressSpace, 1);
    *space = (AddressSpace){.pid = pid, .list = list_new()};
    return space;
}

AddressSpace *address_space_fork(const AddressSpace *parent, pid_t child)
{
    AddressSpace *space = g_new(AddressSpace, 1);
    *space = (AddressSpace){.pid = child, .list = parent->list};
    space->list->sharers++;
    return space;
}

void address_space_free(AddressSpace *space)
{
    if (space)
        list_release(space->list);
    g_free(space);
}

static size_t first_ending_after(const AddressSpace *space, uint64_t address)
{
    size_t low = 0, high = space->list->array->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (mapping_at(space, middle)->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const Mapping *find_mapping(const AddressSpace *space, uint64_t address)
{
    size_t index = first_ending_after(space, address);
    if (index == space->list->array->len || mapping_at(space, index)->start > address)
        return NULL;
    return mapping_at(space, index);
}

static bool same_code(const Mapping *a, const Mapping *b)
{
    return a->module == b->module && a->bias == b->bias;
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
    const Mapping *present = find_mapping(space, added.start);
    if (added.start >= added.end ||
        (present && present->end >= added.end && same_code(present, &added)))
        return false;

    size_t first = first_ending_after(space, added.start), last = first;
    bool replaced = false;
    for (; last < space->list->array->len && mapping_at(space, last)->start < added.end; last++)
        replaced |= !same_code(mapping_at(space, last), &added);
    added.settled_ns = replaced ? mapping->time_ns + SETTLING_NS : 0;

    /* The first and last of the overlapped mappings may stick out, and those parts stay. */
    Mapping pieces[] = {added, added, added};
    if (last > first) {
        pieces[0] = *mapping_at(space, first);
        pieces[2] = *mapping_at(space, last - 1);
    }
    pieces[0].end = added.start;
    pieces[2].start = added.end;

    GArray *array = writable_mappings(space);
    size_t overlapped = last - first;
    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++)
        if (pieces[i].start < pieces[i].end)
            insert(array, last++, pieces[i]);
    g_array_remove_range(array, first, overlapped);
    return replaced;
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
    bool complete =
        !ferror(maps) || fail_errno(error, "cannot read the mappings of process %d", pid);
    fclose(maps);
    return complete ? g_steal_pointer(&space) : NULL;
}

static bool find_site(void *context, uint64_t address, const CodeSite **site)
{
    Walk *walk = context;
    const Mapping *mapping = find_mapping(walk->space, address);
    *site = NULL;
    if (!mapping)
        return true;
    walk->settled_ns = MAX(walk->settled_ns, mapping->settled_ns);
    ModulePlace place = {walk->space->pid, mapping->start, mapping->end};
    *site = module_site(mapping->module, address - mapping->bias, &place);
    return *site != NULL;
}

static bool contains(void *walk, uint64_t address)
{
    return find_mapping(((const Walk *)walk)->space, address) != NULL;
}

static const UnwindRule *read_rule(void *context, uint64_t address, bool is_return)
{
    const Walk *walk = context;
    AddressSpace *space = walk->space;
    const Mapping *mapping =
        find_mapping(space, address - is_return) ?: find_mapping(space, address - 1);
    CodeReader *reader = module_code_reader(mapping->module);
    if (!space->code_space)
        space->code_space = code_reader_new_space(reader);
    CodeQuestion question = {space->code_space, space->pid,   address,      is_return,
                             mapping->start,    mapping->end, walk->time_ns};
    return code_reader_rule(reader, &question);
}

bool address_space_unwind(AddressSpace *space, const StackCopy *copy, Unwound *unwound)
{
    Walk walk = {.space = space, .time_ns = copy->time_ns};
    CodeMap code = {find_site, contains, &walk, read_rule};
    if (!unwind_stack(&code, copy, unwound))
        return false;
    unwound->repeatable &= copy->time_ns >= walk.settled_ns;
    space->has_met_unknown_code |= unwound->stack->end == STACK_CUT_UNMAPPED;
    return true;
}

pid_t address_space_pid(const AddressSpace *space)
{
    return space->pid;
}

void address_space_each_module(const AddressSpace *space, ModuleVisitor visit, void *context)
{
    for (size_t i = 0; i < space->list->array->len; i++) {
        const Mapping *mapping = mapping_at(space, i);
        visit(context, mapping->module, &(ModulePlace){space->pid, mapping->start, mapping->end});
    }
}

bool address_space_has_met_unknown_code(const AddressSpace *space)
{
    return space && space->has_met_unknown_code;
}
