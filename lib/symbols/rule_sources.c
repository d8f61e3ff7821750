/* Chooses among the sources of an unwind rule: what the file states, then what its code shows. */
#include "lib/symbols/elf_tables.h"

#include "lib/arch/code.h"
#include "lib/arch/code_flow.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/go_rules.h"

static UnwindRule stated_rule(ElfFile *file, uint64_t address)
{
    UnwindRule rule = cfi_rule(file->eh_frame, address);
    for (; rule.kind == RULE_NONE && file; file = file->debug_file)
        rule = cfi_rule(debug_info_frames(file->debug_info), address);
    return rule;
}

/*
 * Older linkers give a library an entry point too, at whatever function comes first. A dynamic
 * linker is a library as well, but begins by passing on its arguments, which are on the stack.
 */
static bool can_be_started(const ElfFile *file, const Extent *code)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->image.elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return file->image.header.e_type == ET_EXEC ||
           code_passes_stack_pointer(code, file->image.header.e_entry);
}

static bool is_entry_code(ElfFile *file, const Extent *code, uint64_t address,
                          const Symbol *function)
{
    uint64_t entry = file->image.header.e_entry;
    if (function->name)
        return function->start == entry && can_be_started(file, code);
    if (entry == 0 || address - entry >= ENTRY_CODE_BYTES)
        return false;
    for (uint64_t earlier = entry; earlier < address; earlier++)
        if (stated_rule(file, earlier).kind != RULE_NONE)
            return false;
    return can_be_started(file, code);
}

static UnwindRule linkage_table_rule(const ElfFile *file, uint64_t address)
{
    static const char *const sections[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        Extent table = elf_image_section(&file->image, sections[i]);
        if (extent_holds(&table, address, 1))
            return code_rule_for_linkage_table(&table, address);
    }
    return (UnwindRule){.kind = RULE_NONE};
}

static UnwindRule clone_rule(ElfFile *file, const Extent *code, uint64_t address)
{
    uint64_t before_clone = code_before_clone(code, address);
    if (!before_clone)
        return code_rule_for_musl_clone(code, address);
    UnwindRule rule = stated_rule(file, before_clone);
    rule.kind = rule.kind == RULE_CALL ? RULE_CLONE : RULE_NONE;
    return rule;
}

/* A symbol without a size may be a label, and a cold part starts with its function's frame. */
static uint64_t start_of(const Symbol *function)
{
    return function->name && function->size && !strstr(function->name, ".cold") ? function->start
                                                                                : 0;
}

static UnwindRule inferred_rule(ElfFile *file, const Extent *code, uint64_t address)
{
    Symbol function = elf_file_symbol(file, address);
    if (is_entry_code(file, code, address, &function))
        return (UnwindRule){.kind = RULE_ROOT};
    CodePlace place = {.function = start_of(&function)};
    if (!code_place_of(code, address, &place))
        return (UnwindRule){.kind = RULE_NONE};
    UnwindRule rule = code_flow_rule(code, place);
    if (rule.kind == RULE_NONE && code_sets_up_frame(code, place.function))
        rule.kind = RULE_FRAME_POINTER;
    return rule;
}

/* Assembly often states less than it does, and some compilers leave their epilogues out. */
static UnwindRule checked_rule(ElfFile *file, const Extent *code, uint64_t address)
{
    UnwindRule rule = stated_rule(file, address);
    CodePlace place = {0};
    if (rule.kind == RULE_CALL && code_place_of(code, address, &place)) {
        Extent function = elf_image_function(&file->image, address);
        code_flow_check_rule(&function, place, &rule);
    }
    return rule;
}

/* Code that is returned to with no call, and never returns in turn, is where a fiber ends. */
static ReturnKind return_kind(ElfFile *file, const Extent *code, uint64_t address)
{
    if (code_follows_call(code, address))
        return RETURN_PLAUSIBLE;
    Extent function = elf_image_function(&file->image, address);
    bool is_bounded = extent_holds(&function, address, 1);
    return code_flow_never_returns(is_bounded ? &function : code, address) ? RETURN_FIBER_EXIT
                                                                           : RETURN_FALSE;
}

static UnwindRule find_rule(ElfFile *file, const Extent *code, uint64_t address)
{
    /* The kernel and Go's runtime plant return addresses of their own, and have rules for them. */
    UnwindRule rule = code_rule_for_signal_return(code, address);
    GoFunction function;
    if (rule.kind != RULE_NONE)
        return rule;
    if (go_table_find(file->go, address, &function))
        return go_rule(file->go, &function, file->runtimes->role_of(function.name), code, address);

    rule = checked_rule(file, code, address);
    if (rule.kind == RULE_NONE)
        rule = clone_rule(file, code, address);
    if (rule.kind == RULE_NONE)
        rule = linkage_table_rule(file, address);
    if (rule.kind == RULE_NONE || rule.kind == RULE_UNSUPPORTED) {
        UnwindRule inferred = inferred_rule(file, code, address);
        rule = inferred.kind == RULE_NONE ? rule : inferred;
    }
    if (rule.kind != RULE_SIGNAL)
        rule.return_kind = return_kind(file, code, address + 1);
    return rule;
}

UnwindRule elf_file_rule(ElfFile *file, uint64_t offset)
{
    Extent code;
    uint64_t address;
    if (!elf_image_is_native(&file->image))
        return (UnwindRule){.kind = RULE_UNSUPPORTED};
    if (!elf_image_locate(&file->image, offset, &code, &address)) {
        /* The last system call of a segment returns to the padding after it. */
        bool after_call = elf_image_locate(&file->image, offset - 1, &code, &address) &&
                          code_follows_system_call(&code, address + 1);
        return (UnwindRule){.kind = RULE_NONE, .after_final_system_call = after_call};
    }

    UnwindRule rule = find_rule(file, &code, address);
    if (code_follows_system_call(&code, address)) {
        /* libdw does not tell where a function's rules end, but a change of either shows it. */
        UnwindRule before = find_rule(file, &code, address - 1);
        before.return_kind = rule.return_kind;
        rule.after_final_system_call =
            memcmp(&before, &rule, sizeof rule) != 0 ||
            elf_file_symbol(file, address - 1).start != elf_file_symbol(file, address).start;
    }
    return rule;
}
