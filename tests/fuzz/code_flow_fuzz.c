/* Reads an input as machine code, and then as a DWARF expression, and asks for rules. */
#include "lib/arch/code.h"
#include "lib/arch/code_flow.h"
#include "lib/symbols/cfi_expression.h"
#include "tests/fuzz/fuzz.h"

#include <dwarf.h>

#define START 0x1000
#define MAX_CODE_BYTES 1024

static void ask_about_code(const Extent *code, uint64_t byte)
{
    CodePlace place = {.function = byte % 2 ? START : 0};
    code_follows_call(code, byte);
    code_flow_never_returns(code, byte);
    if (!code_place_of(code, byte, &place))
        return;
    UnwindRule rule = code_flow_rule(code, place);
    g_assert_true(unwind_rule_is_valid(&rule));
    rule = unwind_rule_for_call(REGISTER_SP, CALL_PUSH_BYTES);
    code_flow_check_rule(code, place, &rule);
    g_assert_true(unwind_rule_is_valid(&rule));
}

static bool read_register(G_GNUC_UNUSED void *context, unsigned number, uint64_t *value)
{
    *value = UINT64_C(1) << (63 - number % 64);
    return true;
}

static bool read_word(G_GNUC_UNUSED void *context, uint64_t address, uint64_t *word)
{
    *word = ~address;
    return address % 2 == 0;
}

static void evaluate_as_expression(Cursor input)
{
    Dwarf_Op ops[MAX_RULE_OPERATIONS + 1];
    size_t count = 0;
    for (; count < G_N_ELEMENTS(ops) && cursor_left(&input); count++) {
        ops[count] = (Dwarf_Op){.atom = take_byte(&input), .offset = 3 * count};
        ops[count].number = ops[count].number2 = unzigzag(take_number(&input));
    }
    UnwindRule rule = {0};
    uint64_t result;
    /* The second copy meets a table that is partly full. */
    for (int i = 0; i < 2 && cfi_expression_add(&rule, ops, count, &rule.cfa); i++)
        rule_expression_evaluate(rule.operations, rule.cfa.offset,
                                 &(ExpressionFrame){read_register, read_word}, &result);
    g_assert_true(unwind_rule_is_valid(&rule));
}

void fuzz_one(Cursor input)
{
    /* A copy of just that size, so that a read past the end is noticed. */
    size_t size = MIN(cursor_left(&input), MAX_CODE_BYTES);
    g_autofree uint8_t *bytes = g_memdup2(input.next, size);
    for (size_t offset = 0; offset < size; offset += 1 + size / 6)
        ask_about_code(&(Extent){START, bytes, size}, START + offset);
    evaluate_as_expression(input);
}

void fuzz_set_up(void)
{
    static const char *const seeds[] = {
        /* push %rbp; mov %rsp,%rbp; push %rbx; call *%rdi; jne .-2; leave; ret */
        "\x55\x48\x89\xe5\x53\xff\xd7\x75\xfc\xc9\xc3",
        /* mov %rsp,%rax; and $-32,%rsp; push %rax; nop; mov (%rsp),%rsp; ret */
        "\x48\x89\xe0\x48\x83\xe4\xe0\x50\x90\x48\x8b\x24\x24\xc3",
        /* sub %r11,%rsp; pop %r11; add %r11,%rsp; ret */
        "\x4c\x29\xdc\x41\x5b\x4c\x01\xdc\xc3",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(seeds); i++)
        fuzz_add_seed(g_string_new(seeds[i]));
    fuzz_add_seed(g_string_new((const char[]){DW_OP_breg7, 16, DW_OP_lit8, 1, DW_OP_mul, 1,
                                              DW_OP_dup, 1, DW_OP_bra, 6, DW_OP_deref, 1, 0}));
}
