#include "lib/symbols/usdt.h"

#include "lib/arch/instruction.h"
#include "lib/symbols/breakpoint.h"
#include "lib/symbols/elf_tables.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* `base` is where .stapsdt.base is now: a tool that moves the code does not update the notes. */
static bool read_note(const char *bytes, size_t size, uint64_t base, UsdtNote *note)
{
    struct {
        uint64_t address, base, semaphore;
    } head;
    if (size < sizeof head)
        return false;
    memcpy(&head, bytes, sizeof head);
    uint64_t shift = base ? base - head.base : 0;
    note->address = head.address + shift;
    note->semaphore = head.semaphore ? head.semaphore + shift : 0;

    const char **strings[] = {&note->provider, &note->name, &note->operands};
    const char *next = bytes + sizeof head;
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        *strings[i] = next;
        next = memchr(next, '\0', bytes + size - next);
        if (!next++)
            return false;
    }
    return true;
}

void usdt_each_note(const ElfImage *image, void (*visit)(void *context, const UsdtNote *note),
                    void *context)
{
    uint64_t base = elf_image_section(image, ".stapsdt.base").address;
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    for (const char *name; (name = elf_image_next_section(image, &section, &header));) {
        Elf_Data *data = g_str_equal(name, ".note.stapsdt") ? elf_getdata(section, NULL) : NULL;
        GElf_Nhdr head;
        size_t owner, body;
        for (size_t at = 0; data && (at = gelf_getnote(data, at, &head, &owner, &body));) {
            const char *bytes = data->d_buf;
            UsdtNote note;
            if (head.n_type == NOTE_TYPE && head.n_namesz == sizeof NOTE_OWNER &&
                memcmp(bytes + owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0 &&
                read_note(bytes + body, head.n_descsz, base, &note))
                visit(context, &note);
        }
    }
}

bool usdt_note_check(const ElfImage *image, const UsdtNote *note, GError **error)
{
    if (!breakpoint_check(image, note->address, error))
        return false;
    if (!instruction_is_nop(elf_image_from(image, note->address)))
        return fail(error, ERROR_CORRUPT, "there is no nop where its note points");
    Extent semaphores = elf_image_section(image, ".probes");
    if (note->semaphore && !extent_holds(&semaphores, note->semaphore, sizeof(uint16_t)))
        return fail(error, ERROR_CORRUPT, "its semaphore is not in the section .probes");
    return true;
}

static uint64_t find_variable(void *context, const char *name)
{
    const ElfFile *file = context;
    return symbol_table_variable((file->debug_file ?: file)->symbols, name);
}

/* "SIZE@PLACE". The size is negative for a signed value, and an "f" follows that of a float. */
static struct probe_argument parse_argument(ElfFile *file, uint64_t site, const char *text)
{
    char *rest;
    struct probe_argument argument = {
        .base = NO_REGISTER, .index = NO_REGISTER, .is_signed = *text == '-'};
    uint64_t size = g_ascii_strtoull(text + argument.is_signed, &rest, 10);
    argument.is_float = *rest == 'f';
    rest += argument.is_float;
    if (*rest == '@' && size <= 8 && operand_parse(rest + 1, site, find_variable, file, &argument))
        argument.size = size;
    return argument;
}

struct probe_arguments usdt_arguments(ElfFile *file, const UsdtNote *note)
{
    struct probe_arguments arguments = {0};
    g_auto(GStrv) words = g_strsplit(note->operands, " ", -1);
    for (char **word = words; *word && arguments.count < MAX_PROBE_ARGUMENTS; word++)
        if (**word)
            arguments.each[arguments.count++] = parse_argument(file, note->address, *word);
    return arguments;
}
