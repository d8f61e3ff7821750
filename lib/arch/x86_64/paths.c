#include "lib/arch/x86_64/paths.h"

#include <glib.h>

/* The target of a jump. */
typedef struct Join {
    uint64_t address;
    FrameState state;
} Join;

typedef struct Joins {
    GHashTable *all; /* by address */
    GTree *pending;  /* lowest first, so that a loop settles before the code that follows it */
} Joins;

static int compare_joins(const void *a, const void *b)
{
    uint64_t first = ((const Join *)a)->address, second = ((const Join *)b)->address;
    return (first > second) - (first < second);
}

static void reach(Joins *joins, uint64_t address, const FrameState *state)
{
    Join *join = g_hash_table_lookup(joins->all, &address);
    if (!join) {
        join = g_memdup2(&(Join){address, *state}, sizeof *join);
        g_hash_table_add(joins->all, join);
    } else if (!frame_state_merge(&join->state, state, address)) {
        return;
    }
    g_tree_insert(joins->pending, join, NULL);
}

bool is_dead_end(const Decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    ZydisMnemonic mnemonic = instruction->mnemonic;
    bool is_zeros = mnemonic == ZYDIS_MNEMONIC_ADD && instruction->length == 2 &&
                    instruction->opcode == 0 && instruction->raw.modrm.reg == 0 &&
                    instruction->raw.modrm.rm == 0 && instruction->raw.modrm.mod == 0;
    return is_zeros || mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_UD1 ||
           mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 ||
           instruction->meta.category == ZYDIS_CATEGORY_IO ||
           instruction->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
           instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
}

static bool ends_path(const PathSearch *search, const Decoded *decoded)
{
    ZydisInstructionCategory category = decoded->instruction.meta.category;
    return category == ZYDIS_CATEGORY_RET || is_dead_end(decoded) ||
           (!search->passes_calls &&
            (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_SYSCALL));
}

/* Runs from a join up to the next jump or join. */
static void follow_block(PathSearch *search, Joins *joins, Join at)
{
    Decoded decoded;
    while (search->steps_left > 0 && decode(search->code, at.address, &decoded)) {
        search->steps_left--;
        if (!search->visit(search, &decoded, &at.state) || ends_path(search, &decoded))
            return;
        frame_state_execute(&at.state, &decoded, search->calls_clobber);
        bool jumps = is_jump(&decoded) || is_branch(&decoded);
        if (jumps && direct_target(&decoded))
            reach(joins, direct_target(&decoded), &at.state);
        if (is_jump(&decoded))
            return;
        at.address = decoded.end;
        if (jumps || g_hash_table_contains(joins->all, &at.address)) {
            reach(joins, at.address, &at.state);
            return;
        }
    }
}

bool paths_follow(PathSearch *search, uint64_t start)
{
    g_autoptr(GHashTable) all = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GTree) pending = g_tree_new(compare_joins);
    Joins joins = {all, pending};
    FrameState state = frame_state_at_start();
    reach(&joins, start, &state);
    for (GTreeNode *node; search->steps_left > 0 && (node = g_tree_node_first(pending));) {
        const Join *join = g_tree_node_key(node);
        g_tree_remove(pending, join);
        follow_block(search, &joins, *join);
    }
    return search->steps_left > 0;
}
