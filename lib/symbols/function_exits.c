#include "lib/symbols/function_exits.h"

#include "lib/arch/instruction.h"
#include "lib/symbols/elf_tables.h"

#define MAX_PIECES 64

typedef struct Sweep {
    ElfFile *file;
    uint64_t entry;
    InstructionReader reader;
    GArray *pieces; /* of Extent: the function, its cold part, and what those jump to */
    GHashTable *instructions;
    GArray *targets;    /* of jumps */
    GArray *references; /* addresses that other instructions use */
    GArray *exits;
} Sweep;

static void sweep_clear(Sweep *sweep)
{
    g_array_unref(sweep->pieces);
    g_hash_table_unref(sweep->instructions);
    g_array_unref(sweep->targets);
    g_array_unref(sweep->references);
    g_array_unref(sweep->exits);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sweep, sweep_clear)

static bool is_in_linkage_table(const ElfImage *image, uint64_t address)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    for (const char *name; (name = elf_image_next_section(image, &section, &header));)
        if (g_str_has_prefix(name, ".plt") && address - header.sh_addr < header.sh_size)
            return true;
    return false;
}

/* Queues the function around the address for the sweep. Returns false if its extent is unknown. */
static bool follow(Sweep *sweep, uint64_t address)
{
    bool is_known = false;
    for (guint i = 0; i < sweep->pieces->len; i++)
        is_known |= extent_holds(&g_array_index(sweep->pieces, Extent, i), address, 1);
    if (!is_known) {
        const ElfImage *image = &sweep->file->image;
        Symbol symbol = elf_file_symbol(sweep->file, address);
        Extent piece = symbol.size ? elf_image_range(image, symbol.start, symbol.size)
                                   : elf_image_function(image, address);
        if (!extent_holds(&piece, address, 1) || is_in_linkage_table(image, address) ||
            sweep->pieces->len == MAX_PIECES)
            return false;
        g_array_append_val(sweep->pieces, piece);
    }
    g_array_append_val(sweep->targets, address);
    return true;
}

/* Rust calls even its own functions through the GOT. Returns 0 for a slot that may hold another. */
static uint64_t fixed_target_in(const ElfImage *image, uint64_t slot)
{
    Extent table = elf_image_section(image, ".got");
    Extent relocations = elf_image_section(image, ".rela.dyn");
    Elf64_Rela entry;
    for (size_t at = 0; extent_holds(&table, slot, 1) && at + sizeof entry <= relocations.size;
         at += sizeof entry) {
        memcpy(&entry, relocations.bytes + at, sizeof entry);
        if (entry.r_offset == slot)
            return ELF64_R_TYPE(entry.r_info) == MACHINE_RELATIVE_RELOCATION ? entry.r_addend : 0;
    }
    return 0;
}

static bool has_frame(ElfFile *file, uint64_t address)
{
    uint64_t offset = elf_image_from(&file->image, address).bytes - file->image.bytes;
    UnwindRule rule = elf_file_rule(file, offset);
    return rule.kind == RULE_CALL && !unwind_rule_is_frameless(&rule);
}

/* Whether a piece starts there that can be called, unlike a cold part. */
static bool starts_other_function(const Sweep *sweep, uint64_t address)
{
    for (guint i = 1; i < sweep->pieces->len; i++)
        if (g_array_index(sweep->pieces, Extent, i).address == address)
            return !has_frame(sweep->file, address) &&
                   !strstr(elf_file_symbol(sweep->file, address).name ?: "", ".cold");
    return false;
}

/* Data after the last instruction passes the check of jump targets, yet may read as a return. */
static bool refers_into_itself(const Sweep *sweep)
{
    for (guint i = 0; i < sweep->pieces->len; i++) {
        const Extent *piece = &g_array_index(sweep->pieces, Extent, i);
        for (guint k = 0; k < sweep->references->len; k++) {
            uint64_t address = g_array_index(sweep->references, uint64_t, k);
            if (address != piece->address && extent_holds(piece, address, 1))
                return true;
        }
    }
    return false;
}

static void add_exit(Sweep *sweep, const Instruction *instruction, ExitKind kind)
{
    FunctionExit found = {instruction->address, kind};
    g_array_append_val(sweep->exits, found);
}

static bool examine_jump(Sweep *sweep, const Instruction *jump, GError **error)
{
    uint64_t target =
        jump->target_slot ? fixed_target_in(&sweep->file->image, jump->target_slot) : jump->target;
    if (target == sweep->entry)
        return fail(error, ERROR_UNSUPPORTED,
                    "it loops back to its first instruction, which would look like a new call");
    /* A jump through a pointer is no tail call while the function still has its frame. */
    if (target ? follow(sweep, target) : jump->is_switch || has_frame(sweep->file, jump->address)) {
        if (starts_other_function(sweep, target))
            add_exit(sweep, jump, EXIT_HANDOVER);
        return true;
    }
    if (jump->kind == INSTRUCTION_BRANCH)
        return fail(error, ERROR_UNSUPPORTED, "it leaves its file by a conditional jump");
    add_exit(sweep, jump, EXIT_JUMP);
    return true;
}

static bool examine(Sweep *sweep, const Instruction *instruction, GError **error)
{
    g_array_append_vals(sweep->references, instruction->references, instruction->reference_count);
    if (starts_other_function(sweep, instruction->address))
        add_exit(sweep, instruction, EXIT_ARRIVAL);
    if (instruction->kind == INSTRUCTION_RETURN)
        add_exit(sweep, instruction, EXIT_RETURN);
    bool jumps = instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
    return !jumps || examine_jump(sweep, instruction, error);
}

static bool refuse_unclear(GError **error)
{
    return fail(error, ERROR_UNSUPPORTED, "its instructions cannot be told apart with certainty");
}

static bool sweep_piece(Sweep *sweep, Extent piece, GError **error)
{
    while (piece.size) {
        Instruction instruction;
        if (!instruction_reader_next(&sweep->reader, &piece, &instruction))
            return refuse_unclear(error);
        if (g_hash_table_add(sweep->instructions, GSIZE_TO_POINTER(instruction.address)) &&
            !examine(sweep, &instruction, error))
            return false;
    }
    return true;
}

static bool sweep_all(Sweep *sweep, GError **error)
{
    if (!follow(sweep, sweep->entry))
        return fail(error, ERROR_UNSUPPORTED, "the file does not say where it ends");
    for (guint i = 0; i < sweep->pieces->len; i++)
        if (!sweep_piece(sweep, g_array_index(sweep->pieces, Extent, i), error))
            return false;

    /* Data among the code would have put the sweep out of step with the jumps. */
    for (guint i = 0; i < sweep->targets->len; i++)
        if (!g_hash_table_contains(sweep->instructions,
                                   GSIZE_TO_POINTER(g_array_index(sweep->targets, uint64_t, i))))
            return refuse_unclear(error);
    if (refers_into_itself(sweep))
        return fail(error, ERROR_UNSUPPORTED,
                    "it uses an address within its own code, which may hold data");
    bool has_end = false;
    for (guint i = 0; i < sweep->exits->len; i++) {
        const FunctionExit *way_out = &g_array_index(sweep->exits, FunctionExit, i);
        if (!exit_ends_call(way_out))
            continue;
        has_end = true;
        /* Two probes on one instruction fire in no certain order. */
        if (way_out->address == sweep->entry)
            return fail(error, ERROR_UNSUPPORTED, "its first instruction is also its last");
    }
    return has_end || fail(error, ERROR_UNSUPPORTED, "it never returns");
}

GArray *function_exits(ElfFile *file, uint64_t entry, GError **error)
{
    g_auto(Sweep) sweep = {
        .file = file,
        .entry = entry,
        .reader = {file->image.header.e_type == ET_EXEC},
        .pieces = g_array_new(false, false, sizeof(Extent)),
        .instructions = g_hash_table_new(NULL, NULL),
        .targets = g_array_new(false, false, sizeof(uint64_t)),
        .references = g_array_new(false, false, sizeof(uint64_t)),
        .exits = g_array_new(false, false, sizeof(FunctionExit)),
    };
    return sweep_all(&sweep, error) ? g_array_ref(sweep.exits) : NULL;
}
