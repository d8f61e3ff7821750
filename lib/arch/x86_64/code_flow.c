/*
 * A path from an address to a `ret`, or from its function's start to it, shows how deep the frame
 * is there. The danger is a call that never returns, after which a path runs into unrelated code.
 * So paths with fewer calls come first, each call must find the stack aligned as the ABI demands,
 * and where both kinds of path exist they must agree.
 */
#include "lib/arch/code_flow.h"

#include <capstone/capstone.h>
#include <glib.h>

#define MAX_STEPS 4096
#define MAX_FUNCTION_BYTES 1024 /* searched for a start that no symbol gives */
#define MAX_SEARCHED_BYTES (4 << 20)
#define SWEEP_BYTES 96
#define MAX_INSTRUCTION_BYTES 15
#define UNKNOWN REGISTER_COUNT

/* A register's value, in terms of sp and fp where the path began. */
typedef struct Value {
    unsigned base;
    int64_t offset;
    bool load;
} Value;

typedef struct Path {
    uint64_t address;
    Value sp, fp;
    Value saved_at;       /* where the first fp was pushed */
    uint16_t call_phases; /* a bit for sp's offset modulo 16 at each call */
} Path;

typedef struct Decoder {
    const Extent *code;
    csh handle;
    cs_insn *instruction;
} Decoder;

static const Value unknown = {UNKNOWN}, first_fp = {REGISTER_FP};

static bool same_value(Value a, Value b)
{
    return a.base != UNKNOWN && a.base == b.base && a.offset == b.offset && a.load == b.load;
}

static Value plus(Value value, int64_t amount)
{
    bool known = value.base != UNKNOWN && !value.load && amount == (int32_t)amount;
    return known ? (Value){value.base, value.offset + amount} : unknown;
}

/* Moves `address` past the instruction. */
static bool decode(const Decoder *decoder, uint64_t *address)
{
    if (!extent_holds(decoder->code, *address, 1))
        return false;
    const uint8_t *bytes = decoder->code->bytes + (*address - decoder->code->address);
    size_t size = decoder->code->size - (*address - decoder->code->address);
    return cs_disasm_iter(decoder->handle, &bytes, &size, address, decoder->instruction);
}

/* Decodes from `next` on. Returns the start of the instruction that holds `address`, or 0. */
static uint64_t sweep(const Decoder *decoder, uint64_t next, uint64_t address)
{
    for (uint64_t start = next; decode(decoder, &next); start = next)
        if (next > address)
            return start;
    return 0;
}

/*
 * The start of the instruction that holds a byte, which is left decoded, or 0. One of the sweeps
 * begins at a true boundary. The others mostly fall into step with it; if not, nothing is certain.
 */
static uint64_t instruction_at(const Decoder *decoder, uint64_t address)
{
    uint64_t first = address - MIN(SWEEP_BYTES, address - decoder->code->address), agreed = 0;
    unsigned sweeps = first == decoder->code->address ? 1 : MAX_INSTRUCTION_BYTES;
    for (unsigned i = 0; i < sweeps; i++) {
        uint64_t start = sweep(decoder, first + i, address);
        if (start && agreed && start != agreed)
            return 0;
        agreed = start ?: agreed;
    }
    return agreed ? sweep(decoder, agreed, address) : 0;
}

static Value *tracked(Path *path, unsigned reg)
{
    if (reg == X86_REG_RSP || reg == X86_REG_ESP)
        return &path->sp;
    bool is_fp =
        reg == X86_REG_RBP || reg == X86_REG_EBP || reg == X86_REG_BP || reg == X86_REG_BPL;
    return is_fp ? &path->fp : NULL;
}

static Value value_of(const Path *path, unsigned reg)
{
    return reg == X86_REG_RSP ? path->sp : reg == X86_REG_RBP ? path->fp : unknown;
}

static void pop(Path *path, Value *target)
{
    Value popped = plus(path->sp, 0);
    popped.load = true;
    if (same_value(path->sp, path->saved_at))
        popped = first_fp;
    path->sp = plus(path->sp, 8);
    if (target)
        *target = popped;
}

static Value result_of(const Path *path, const cs_insn *instruction)
{
    const cs_x86_op *target = &instruction->detail->x86.operands[0], *source = target + 1;
    unsigned id = instruction->id;
    if (id == X86_INS_MOV && source->type == X86_OP_REG)
        return value_of(path, source->reg);
    if (id == X86_INS_LEA && source->mem.index == X86_REG_INVALID && target->size == 8)
        return plus(value_of(path, source->mem.base), source->mem.disp);
    if ((id == X86_INS_ADD || id == X86_INS_SUB) && source->type == X86_OP_IMM)
        return plus(value_of(path, target->reg), id == X86_INS_ADD ? source->imm : -source->imm);
    return unknown;
}

static void execute(Path *path, const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    bool to_register = x86->op_count > 0 && x86->operands[0].type == X86_OP_REG;
    Value *target = to_register ? tracked(path, x86->operands[0].reg) : NULL;
    switch (instruction->id) {
    case X86_INS_PUSH:
    case X86_INS_PUSHFQ:
        path->sp = plus(path->sp, -8);
        if (target == &path->fp && same_value(path->fp, first_fp) && path->saved_at.base == UNKNOWN)
            path->saved_at = path->sp;
        break;
    case X86_INS_POP:
    case X86_INS_POPFQ:
        pop(path, target);
        break;
    case X86_INS_LEAVE:
        path->sp = path->fp;
        pop(path, &path->fp);
        break;
    case X86_INS_CALL:
        if (path->sp.base == REGISTER_SP)
            path->call_phases |= 1U << (path->sp.offset & 15);
        break;
    case X86_INS_CMP:
    case X86_INS_TEST:
        break;
    default:
        if (target)
            *target = result_of(path, instruction);
    }
}

/* Whether the calls were aligned, if the return address is at this offset from the first sp. */
static bool calls_are_aligned(const Path *path, int64_t return_offset)
{
    return (path->call_phases & ~(1U << ((return_offset + 8) & 15))) == 0;
}

/* Finds a path to `goal`, or to a `ret` if that is 0. */
static bool find_path(const Decoder *decoder, uint64_t start, uint64_t goal, Path *found)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(Path));
    Path path = {start, {REGISTER_SP}, first_fp, unknown};
    g_array_append_val(queue, path);
    while (queue->len > 0 && g_hash_table_size(seen) < MAX_STEPS) {
        *found = path = g_array_index(queue, Path, 0);
        g_array_remove_index(queue, 0);
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(path.address)) ||
            !decode(decoder, &path.address))
            continue;
        const cs_insn *instruction = decoder->instruction;
        unsigned id = instruction->id;
        if (goal ? found->address == goal : id == X86_INS_RET)
            return true;
        execute(&path, instruction);
        const cs_x86_op *operand = &instruction->detail->x86.operands[0];
        if (cs_insn_group(decoder->handle, instruction, CS_GRP_JUMP) &&
            operand->type == X86_OP_IMM) {
            Path taken = path;
            taken.address = operand->imm;
            g_array_prepend_val(queue, taken);
        }
        if (id != X86_INS_JMP && id != X86_INS_RET && id != X86_INS_HLT && id != X86_INS_UD2 &&
            id != X86_INS_INT3)
            g_array_insert_val(queue, id == X86_INS_CALL ? queue->len : 0, path);
    }
    return false;
}

static UnwindRule make_rule(Value cfa, Value caller_fp)
{
    if (cfa.base == UNKNOWN || cfa.offset < 8 || cfa.offset > INT32_MAX || cfa.offset % 8 != 0)
        return (UnwindRule){.kind = RULE_NONE};
    UnwindRule rule = unwind_rule_for_call(cfa.base, (int32_t)cfa.offset);
    rule.unchanged = same_value(caller_fp, first_fp) << REGISTER_FP;
    if (caller_fp.load && caller_fp.base == cfa.base)
        rule.values[rule.value_count++] = (RuleValue){
            REGISTER_FP, RULE_BASE_CFA, true, .offset = (int32_t)(caller_fp.offset - cfa.offset)};
    return rule;
}

static UnwindRule rule_from_return(const Decoder *decoder, uint64_t address)
{
    Path path;
    if (!find_path(decoder, address, 0, &path) ||
        (path.sp.base == REGISTER_SP && !calls_are_aligned(&path, path.sp.offset)))
        return (UnwindRule){.kind = RULE_NONE};
    return make_rule(plus(path.sp, 8), path.fp);
}

static UnwindRule rule_from_start(const Decoder *decoder, uint64_t function, uint64_t address)
{
    Path path;
    if (!function || !find_path(decoder, function, address, &path) || !calls_are_aligned(&path, 0))
        return (UnwindRule){.kind = RULE_NONE};
    bool keeps_fp = same_value(path.fp, path.saved_at);
    Value anchor = keeps_fp ? path.fp : path.sp;
    if (anchor.base != REGISTER_SP || anchor.load)
        return (UnwindRule){.kind = RULE_NONE};
    unsigned base = keeps_fp ? REGISTER_FP : REGISTER_SP;
    Value caller_fp = same_value(path.fp, first_fp) ? first_fp : unknown;
    if (caller_fp.base == UNKNOWN && path.saved_at.base == REGISTER_SP)
        caller_fp = (Value){base, path.saved_at.offset - anchor.offset, true};
    return make_rule((Value){base, 8 - anchor.offset}, caller_fp);
}

/* The nearest address up to this one that some instruction calls or takes, or 0. */
static uint64_t find_start(const Decoder *decoder, uint64_t address)
{
    const Extent *code = decoder->code;
    uint64_t start = 0;
    for (size_t end = sizeof(int32_t); end <= code->size && code->size <= MAX_SEARCHED_BYTES;
         end++) {
        int32_t distance;
        memcpy(&distance, code->bytes + end - sizeof distance, sizeof distance);
        uint64_t after = code->address + end, target = after + distance;
        if (address - target >= MAX_FUNCTION_BYTES || target <= start ||
            !instruction_at(decoder, after - 1))
            continue;
        const cs_insn *instruction = decoder->instruction;
        const cs_x86_op *operands = instruction->detail->x86.operands;
        if (instruction->address + instruction->size == after &&
            (instruction->id == X86_INS_CALL
                 ? operands[0].type == X86_OP_IMM
                 : instruction->id == X86_INS_LEA && operands[1].mem.base == X86_REG_RIP))
            start = target;
    }
    return start;
}

static UnwindRule derive_rule(const Decoder *decoder, uint64_t function, uint64_t address)
{
    uint64_t instruction = instruction_at(decoder, address);
    if (!instruction)
        return (UnwindRule){.kind = RULE_NONE};
    UnwindRule onward = rule_from_return(decoder, instruction);
    UnwindRule so_far =
        rule_from_start(decoder, function ?: find_start(decoder, instruction), instruction);
    if (onward.kind == RULE_NONE || so_far.kind == RULE_NONE)
        return onward.kind == RULE_NONE ? so_far : onward;
    bool differ = onward.cfa.base == so_far.cfa.base && onward.cfa.offset != so_far.cfa.offset;
    return differ ? (UnwindRule){.kind = RULE_NONE} : so_far;
}

static bool decoder_open(Decoder *decoder, const Extent *code)
{
    *decoder = (Decoder){.code = code};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) != CS_ERR_OK)
        return false;
    cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->instruction = cs_malloc(decoder->handle);
    return true;
}

static void decoder_close(Decoder *decoder)
{
    cs_free(decoder->instruction, 1);
    cs_close(&decoder->handle);
}

UnwindRule code_flow_rule(const Extent *code, uint64_t function, uint64_t address)
{
    Decoder decoder;
    if (!decoder_open(&decoder, code))
        return (UnwindRule){.kind = RULE_NONE};
    UnwindRule rule = derive_rule(&decoder, function, address);
    decoder_close(&decoder);
    return rule;
}

bool code_flow_has_frame(const Extent *code, uint64_t function, uint64_t address)
{
    Decoder decoder;
    if (!decoder_open(&decoder, code))
        return false;
    Path path;
    uint64_t instruction = instruction_at(&decoder, address);
    bool has_frame = instruction && find_path(&decoder, function, instruction, &path) &&
                     same_value(path.fp, path.saved_at) &&
                     same_value(path.fp, (Value){REGISTER_SP, -8});
    decoder_close(&decoder);
    return has_frame;
}
