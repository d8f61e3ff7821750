/* The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime package. */
#include "lib/symbols/go_table.h"

#define MAX_DATA_BYTES (32 << 20)
#define MAX_INLINED_CALLS 256

/* The byte of the table's header that holds the size of the machine's shortest instruction. */
#define HEADER_CODE_UNIT 6

/* Words of the module's description. Each table is a slice: address, length and capacity. */
enum {
    MODULE_HEADER = 0,
    MODULE_NAMES = 1,
    MODULE_UNITS = 4,
    MODULE_FILES = 7,
    MODULE_VALUES = 10,
    MODULE_RECORDS = 13,
    MODULE_INDEX = 16,
    MODULE_INDEX_LENGTH = 17,
    MODULE_TEXT = 22,
    MODULE_WORDS = 48, /* enough for every field that is read */
};

/* The 32-bit fields that follow the start address in a function's record. */
enum {
    FIELD_NAME = 0,
    FIELD_FRAME_BYTES = 3,
    FIELD_FILE = 4,
    FIELD_LINE = 5,
    FIELD_TABLE_COUNT = 6,
    FIELD_UNIT = 7,
};

/* The last field holds a byte each of kind, flags, padding and the count of data. */
#define FLAG_TOP_FRAME (1U << 8)
#define FLAG_WRITES_SP (1U << 9)
#define DATA_COUNT_SHIFT 24

#define TABLE_OF_INLINED_CALLS 2
#define DATA_OF_INLINED_CALLS 3

typedef struct Format {
    uint32_t magic;
    unsigned pointer_bytes; /* 8 for addresses, 4 for offsets from the text or the data */
    unsigned names_word;    /* where the header has the offset of the names */
    unsigned field_count;
    unsigned data_word; /* where the module has the base of the functions' data */
    unsigned call_bytes;
    unsigned call_name_offset; /* the position of the call follows the name */
} Format;

static const Format formats[] = {
    {0xfffffffa, 8, 3, 9, 0, 20, 12},  /* Go 1.16 */
    {0xfffffff0, 4, 4, 9, 38, 20, 12}, /* Go 1.18 */
    {0xfffffff1, 4, 4, 10, 40, 16, 4}, /* Go 1.20 */
};

struct GoTable {
    const ElfImage *image;
    const Format *format;
    uint64_t module[MODULE_WORDS];
    unsigned code_unit_bytes; /* in which the lengths of code are stored */
    uint64_t text_base;
    uint64_t data_base;
};

/* 0 outside the file, which each caller takes for an absent table or an empty name. */
static uint64_t read_number(const ElfImage *image, uint64_t address, size_t size)
{
    Extent extent = elf_image_from(image, address);
    uint64_t number = 0;
    if (extent.size >= size)
        memcpy(&number, extent.bytes, size);
    return number;
}

static const char *read_string(const GoTable *table, unsigned slice, uint64_t offset)
{
    Extent extent = elf_image_from(table->image, table->module[slice] + offset);
    bool valid = offset < table->module[slice + 1] && extent.size > 0 && extent.bytes[0] &&
                 memchr(extent.bytes, '\0', extent.size);
    return valid ? (const char *)extent.bytes : NULL;
}

/* lld leaves the pointers of a position-independent file to the dynamic linker. On every machine,
 * their relocations are those that name no symbol. */
static uint64_t *copy_relocated(const ElfImage *image, const Extent *data)
{
    uint8_t *copy = g_malloc0(data->size + MODULE_WORDS * sizeof(uint64_t));
    memcpy(copy, data->bytes, data->size);
    Extent relocations = elf_image_section(image, ".rela.dyn");
    Elf64_Rela entry;
    for (size_t at = 0; at + sizeof entry <= relocations.size; at += sizeof entry) {
        memcpy(&entry, relocations.bytes + at, sizeof entry);
        if (ELF64_R_SYM(entry.r_info) == STN_UNDEF && extent_holds(data, entry.r_offset, 8))
            memcpy(copy + (entry.r_offset - data->address), &entry.r_addend, 8);
    }
    return (uint64_t *)copy;
}

/* A module begins with the addresses of the table's header and of the names just after that. */
static const Format *recognise_module(const ElfImage *image, const uint64_t *module)
{
    uint64_t header = module[MODULE_HEADER], names_offset = module[MODULE_NAMES] - header;
    if (names_offset == 0 || names_offset > 256)
        return NULL;
    for (const Format *format = formats; format < formats + G_N_ELEMENTS(formats); format++)
        if (read_number(image, header, 4) == format->magic &&
            read_number(image, header + format->names_word * sizeof header, 8) == names_offset)
            return format;
    return NULL;
}

/* Since Go 1.26 the module's field for this base moves between releases, but it is the first to
 * point into the table. */
static uint64_t find_data_base(const GoTable *table, bool within_table)
{
    if (!within_table)
        return table->module[table->format->data_word];
    Extent section = elf_image_section(table->image, ".gopclntab");
    for (unsigned word = table->format->data_word; word < MODULE_WORDS; word++)
        if (table->module[word] > table->module[MODULE_RECORDS] &&
            extent_holds(&section, table->module[word], 1))
            return table->module[word];
    return 0;
}

/* An external linker gives the table of a PIE no section, so find the module that points to it. */
GoTable *go_table_new(const ElfImage *image)
{
    Extent own_section = elf_image_section(image, ".go.module");
    Extent data = own_section.size ? own_section : elf_image_section(image, ".noptrdata");
    if (data.size == 0)
        return NULL;
    data.size = MIN(data.size, MAX_DATA_BYTES);
    g_autofree uint64_t *words = copy_relocated(image, &data);
    for (size_t i = 0; i < data.size / sizeof *words; i++) {
        GoTable table = {.image = image, .format = recognise_module(image, words + i)};
        if (!table.format)
            continue;
        memcpy(table.module, words + i, sizeof table.module);
        table.code_unit_bytes =
            read_number(image, table.module[MODULE_HEADER] + HEADER_CODE_UNIT, 1) ?: 1;
        if (table.format->pointer_bytes == 4) {
            table.text_base = table.module[MODULE_TEXT];
            table.data_base = find_data_base(&table, own_section.size > 0);
        }
        return g_memdup2(&table, sizeof table);
    }
    return NULL;
}

/* The index is sorted pairs of a function's start and its record's offset, then the text's end. */
static uint64_t index_entry(const GoTable *table, uint64_t function, unsigned column)
{
    unsigned size = table->format->pointer_bytes;
    return read_number(table->image, table->module[MODULE_INDEX] + (2 * function + column) * size,
                       size);
}

static uint64_t field_address(const GoTable *table, const GoFunction *function, uint64_t number)
{
    return function->record + table->format->pointer_bytes + number * sizeof(uint32_t);
}

static uint32_t field(const GoTable *table, const GoFunction *function, uint64_t number)
{
    return read_number(table->image, field_address(table, function, number), sizeof(uint32_t));
}

bool go_table_find(const GoTable *table, uint64_t address, GoFunction *function)
{
    if (!table || table->module[MODULE_INDEX_LENGTH] < 2)
        return false;
    uint64_t low = 0, high = table->module[MODULE_INDEX_LENGTH] - 1;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(table->text_base + index_entry(table, middle, 0) <= address ? &low : &high) = middle;
    }
    GoFunction found = {
        .start = table->text_base + index_entry(table, low, 0),
        .end = table->text_base + index_entry(table, high, 0),
        .record = table->module[MODULE_RECORDS] + index_entry(table, low, 1),
    };
    uint32_t flags = field(table, &found, table->format->field_count - 1);
    found.is_outermost = flags & FLAG_TOP_FRAME;
    found.writes_sp = flags & FLAG_WRITES_SP;
    found.name = read_string(table, MODULE_NAMES, field(table, &found, FIELD_NAME));
    /* C functions that Go's own linker has placed are listed too, without tables. */
    if (address < found.start || address >= found.end || !found.name ||
        !field(table, &found, FIELD_FRAME_BYTES))
        return false;
    *function = found;
    return true;
}

static uint32_t take_varint(Extent *rest)
{
    uint32_t number = 0;
    for (unsigned shift = 0; shift < 32 && rest->size > 0; shift += 7) {
        uint8_t byte = *rest->bytes++;
        rest->size--;
        number |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* Each run is a zigzag change of the value, which starts at -1, and the length of its code. */
static int32_t value_at(const GoTable *table, const GoFunction *function, unsigned field_number,
                        uint64_t address)
{
    uint32_t offset = field(table, function, field_number);
    Extent runs = elf_image_from(table->image, table->module[MODULE_VALUES] + offset);
    uint32_t value = UINT32_MAX;
    for (uint64_t end = function->start; offset != 0;) {
        uint32_t change = take_varint(&runs), length = take_varint(&runs);
        if ((change == 0 && end != function->start) || length == 0)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)length * table->code_unit_bytes;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

int32_t go_table_frame_bytes(const GoTable *table, const GoFunction *function, uint64_t address)
{
    return value_at(table, function, FIELD_FRAME_BYTES, address);
}

/* After a record's fields come the offsets of more tables of values, then pointers to data. */
static uint64_t find_inlined_calls(const GoTable *table, const GoFunction *function)
{
    const Format *format = table->format;
    uint64_t table_count = field(table, function, FIELD_TABLE_COUNT);
    uint32_t data_count = field(table, function, format->field_count - 1) >> DATA_COUNT_SHIFT;
    if (table_count <= TABLE_OF_INLINED_CALLS || data_count <= DATA_OF_INLINED_CALLS)
        return 0;
    uint64_t size = format->pointer_bytes;
    uint64_t data = field_address(table, function, format->field_count + table_count);
    data += data % size;
    uint64_t calls = read_number(table->image, data + DATA_OF_INLINED_CALLS * size, size);
    return calls == UINT32_MAX ? 0 : table->data_base + calls;
}

static void append_name(const GoTable *table, const GoFunction *function, uint64_t address,
                        const char *called, GArray *names)
{
    CodeName name = {.function = g_strdup(called)};
    int32_t file = value_at(table, function, FIELD_FILE, address);
    int32_t line = value_at(table, function, FIELD_LINE, address);
    if (file >= 0 && line > 0) {
        uint64_t index = (uint64_t)field(table, function, FIELD_UNIT) + file;
        uint64_t offset = read_number(table->image, table->module[MODULE_UNITS] + index * 4, 4);
        name.file = g_strdup(read_string(table, MODULE_FILES, offset));
        name.line = line;
    }
    g_array_append_val(names, name);
}

void go_table_name(const GoTable *table, const GoFunction *function, uint64_t address,
                   GArray *names)
{
    const Format *format = table->format;
    uint64_t calls = find_inlined_calls(table, function);
    while (calls && names->len < MAX_INLINED_CALLS) {
        int32_t index =
            value_at(table, function, format->field_count + TABLE_OF_INLINED_CALLS, address);
        if (index < 0)
            break;
        uint64_t call = calls + (uint64_t)index * format->call_bytes + format->call_name_offset;
        const char *called = read_string(table, MODULE_NAMES, read_number(table->image, call, 4));
        append_name(table, function, address, called, names);
        address = function->start + read_number(table->image, call + 4, 4);
    }
    append_name(table, function, address, function->name, names);
}
