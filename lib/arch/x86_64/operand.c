/* The operands of USDT probes, in AT&T syntax. */
#include "lib/arch/arch.h"
#include "lib/arch/instruction.h"

/* Takes a name of any width, such as "%eax". An empty one is NO_REGISTER. */
static bool parse_register(const char *text, uint8_t *number)
{
    static const char *const names[REGISTER_COUNT][4] = {
        {"rax", "eax", "ax", "al"},      {"rdx", "edx", "dx", "dl"},
        {"rcx", "ecx", "cx", "cl"},      {"rbx", "ebx", "bx", "bl"},
        {"rsi", "esi", "si", "sil"},     {"rdi", "edi", "di", "dil"},
        {"rbp", "ebp", "bp", "bpl"},     {"rsp", "esp", "sp", "spl"},
        {"r8", "r8d", "r8w", "r8b"},     {"r9", "r9d", "r9w", "r9b"},
        {"r10", "r10d", "r10w", "r10b"}, {"r11", "r11d", "r11w", "r11b"},
        {"r12", "r12d", "r12w", "r12b"}, {"r13", "r13d", "r13w", "r13b"},
        {"r14", "r14d", "r14w", "r14b"}, {"r15", "r15d", "r15w", "r15b"},
        {"rip", "rip", "rip", "rip"},
    };
    *number = NO_REGISTER;
    for (unsigned i = 0; *text == '%' && i < REGISTER_COUNT; i++)
        for (unsigned width = 0; width < G_N_ELEMENTS(*names); width++)
            if (g_str_equal(text + 1, names[i][width]))
                *number = i;
    return !*text || *number != NO_REGISTER;
}

/* A sum of numbers and variables' addresses, such as "16+table". */
static bool parse_sum(const char *text, VariableFinder find, void *context, uint64_t *sum,
                      bool *has_variable)
{
    while (*text) {
        text += *text == '+';
        char *end;
        *sum += g_ascii_strtoull(text, &end, 0);
        if (end == text) {
            g_autofree char *name = g_strndup(text, strcspn(text, "+-"));
            uint64_t address = find(context, name);
            if (!address)
                return false;
            *sum += address;
            *has_variable = true;
            end += strlen(name);
        }
        text = end;
    }
    return true;
}

/* "%REGISTER", "$NUMBER" or "SUM(BASE,INDEX,SCALE)". */
bool operand_parse(const char *text, uint64_t site, VariableFinder find, void *context,
                   struct probe_argument *argument)
{
    if (*text == '%')
        return parse_register(text, &argument->base);
    argument->load = *text != '$';
    g_auto(GStrv) parts = g_strsplit_set(text + !argument->load, "(,)", -1);
    guint count = g_strv_length(parts);
    uint64_t sum = 0;
    bool has_variable = false;
    if (!count || !parse_sum(parts[0], find, context, &sum, &has_variable) ||
        (count > 1 && !parse_register(parts[1], &argument->base)) ||
        (count > 2 && !parse_register(parts[2], &argument->index)))
        return false;
    if (count > 3 && *parts[3])
        argument->scale = g_bit_storage(g_ascii_strtoull(parts[3], NULL, 10)) - 1;
    /* When the probe fires, ip is its address. */
    argument->offset = (int64_t)(argument->base == REGISTER_IP ? sum - site : sum);
    return has_variable || argument->base != REGISTER_IP;
}
