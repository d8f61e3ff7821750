#include "cli/export/dial9_writer.h"

#include "cli/analysis/stack_names.h"
#include "cli/export/little_endian.h"
#include "lib/base/text.h"
#include "lib/events/object_cache.h"
#include "lib/trace/bytes.h"

#define HEADER "TRC\0\1"
#define MAX_DELTA_NS 0xffffff

/* Each probe hit may bring a new string. One that is forgotten is written again, with a new id. */
#define MAX_REMEMBERED_STRINGS 16384

/*
 * The format finds symbols by address, and a trace has no addresses. So each frame is given one, in
 * the kernel's or the user's half of memory.
 */
#define FIRST_KERNEL_ADDRESS UINT64_C(0xffff800000000000)

enum {
    FRAME_SCHEMA = 1,
    FRAME_EVENT,
    FRAME_STRING_POOL,
    FRAME_STACK_POOL,
    FRAME_TIME_RESET
};
enum {
    STACK_ID = 6,
    STRING_ID = 7,
    VARINT = 9,
    U8 = 11,
    U32 = 13,
    OPTIONAL = 0x80
};

typedef struct Field {
    const char *name;
    uint8_t type;
} Field;

/* The library's readers go by these names, and need each number even if it is not known. */
static const struct {
    const char *name;
    Field fields[7];
} schemas[DIAL9_EVENT_COUNT] = {
    [DIAL9_CLOCK_SYNC] = {"ClockSyncEvent", {{"realtime_ns", VARINT}}},
    [DIAL9_PARK] =
        {"WorkerParkEvent",
         {{"worker_id", VARINT}, {"local_queue", U8}, {"cpu_time_ns", VARINT}, {"tid", U32}}},
    [DIAL9_UNPARK] = {"WorkerUnparkEvent",
                      {{"worker_id", VARINT},
                       {"local_queue", U8},
                       {"cpu_time_ns", VARINT},
                       {"sched_wait_ns", VARINT},
                       {"tid", U32}}},
    [DIAL9_POLL_START] = {"PollStartEvent",
                          {{"worker_id", VARINT},
                           {"local_queue", U8},
                           {"task_id", VARINT},
                           {"spawn_loc", STRING_ID}}},
    [DIAL9_POLL_END] = {"PollEndEvent", {{"worker_id", VARINT}}},
    [DIAL9_SAMPLE] = {"CpuSampleEvent",
                      {{"worker_id", VARINT},
                       {"tid", U32},
                       {"source", U8},
                       {"thread_name", STRING_ID | OPTIONAL},
                       {"callchain", STACK_ID},
                       {"cpu", VARINT | OPTIONAL}}},
    [DIAL9_SYMBOL] = {"SymbolTableEntry",
                      {{"addr", VARINT},
                       {"size", VARINT},
                       {"symbol_name", STRING_ID},
                       {"inline_depth", VARINT},
                       {"source_file", STRING_ID},
                       {"source_line", VARINT}}},
    [DIAL9_NOTICE] = {"RecorderNotice",
                      {{"text", STRING_ID}, {"duration_ns", VARINT}, {"lost_events", VARINT}}},
    [DIAL9_WAKE] = {"WakeEventEvent",
                    {{"waker_task_id", VARINT}, {"woken_task_id", VARINT}, {"target_worker", U8}}},
    [DIAL9_SPAN_ENTER] = {"SpanEnterEvent",
                          {{"worker_id", VARINT}, {"span_id", VARINT}, {"span_name", STRING_ID}}},
    [DIAL9_SPAN_EXIT] = {"SpanExitEvent",
                         {{"worker_id", VARINT}, {"span_id", VARINT}, {"span_name", STRING_ID}}},
    [DIAL9_COUNTER] = {"RecorderCounter",
                       {{"name", STRING_ID}, {"labels", STRING_ID}, {"value", VARINT}}},
    [DIAL9_ANNOTATION] = {"RecorderEvent",
                          {{"kind", STRING_ID},
                           {"tid", U32},
                           {"name", STRING_ID},
                           {"details", STRING_ID},
                           {"duration_ns", VARINT}}},
    [DIAL9_WEIGHTED] = {"RecorderSample",
                        {{"name", STRING_ID},
                         {"tid", U32},
                         {"weight", VARINT},
                         {"age_ns", VARINT},
                         {"callchain", STACK_ID}}},
    [DIAL9_TURN] = {"RecorderTurn",
                    {{"kind", STRING_ID},
                     {"tid", U32},
                     {"duration_ns", VARINT},
                     {"usual_ns", VARINT},
                     {"activity", STRING_ID},
                     {"callchain", STACK_ID}}},
};

struct Dial9Writer {
    FILE *stream;
    GString *out;
    uint64_t base_ns;
    uint32_t last_id; /* of strings, stacks and frames alike */
    uint64_t cut_address;
    uint64_t no_stack_id;
    GHashTable *strings;
    ObjectCache stacks;
    ObjectCache addresses;
};

static void flush_frames(Dial9Writer *writer)
{
    fwrite(writer->out->str, 1, writer->out->len, writer->stream);
    g_string_truncate(writer->out, 0);
}

static void put_text(GString *out, const char *text, size_t length_size)
{
    put_little_endian(out, strlen(text), length_size);
    g_string_append(out, text);
}

static void put_schema(GString *out, Dial9Event event)
{
    const Field *fields = schemas[event].fields;
    size_t count = 0;
    while (fields[count].name)
        count++;
    put_byte(out, FRAME_SCHEMA);
    put_little_endian(out, event, 2);
    put_text(out, schemas[event].name, 2);
    put_byte(out, true); /* it has a timestamp */
    put_little_endian(out, count, 2);
    for (size_t i = 0; i < count; i++) {
        put_text(out, fields[i].name, 2);
        put_byte(out, fields[i].type);
    }
}

void dial9_writer_add(Dial9Writer *writer, Dial9Event event, uint64_t time_ns,
                      const uint64_t *values)
{
    GString *out = writer->out;
    if (time_ns < writer->base_ns || time_ns - writer->base_ns > MAX_DELTA_NS) {
        put_byte(out, FRAME_TIME_RESET);
        put_little_endian(out, time_ns, 8);
        writer->base_ns = time_ns;
    }
    put_byte(out, FRAME_EVENT);
    put_little_endian(out, event, 2);
    put_little_endian(out, time_ns - writer->base_ns, 3);
    writer->base_ns = time_ns;

    for (const Field *field = schemas[event].fields; field->name; field++, values++) {
        if (field->type & OPTIONAL)
            put_byte(out, true);
        if ((field->type & ~OPTIONAL) == VARINT)
            put_number(out, *values);
        else
            put_little_endian(out, *values, field->type == U8 ? 1 : 4);
    }
    flush_frames(writer);
}

static uint64_t start_pool_of_one(Dial9Writer *writer, uint8_t frame)
{
    put_byte(writer->out, frame);
    put_little_endian(writer->out, 1, 4);
    put_little_endian(writer->out, ++writer->last_id, 4);
    return writer->last_id;
}

uint64_t dial9_writer_string(Dial9Writer *writer, const char *bytes)
{
    bytes = bytes ? bytes : "";
    uint64_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(writer->strings, bytes));
    if (id)
        return id;
    g_autofree char *text = text_printable(bytes);
    id = start_pool_of_one(writer, FRAME_STRING_POOL);
    put_text(writer->out, text, 4);
    flush_frames(writer);
    if (g_hash_table_size(writer->strings) == MAX_REMEMBERED_STRINGS)
        g_hash_table_remove_all(writer->strings);
    g_hash_table_insert(writer->strings, g_strdup(bytes), GSIZE_TO_POINTER(id));
    return id;
}

static uint64_t add_symbol(Dial9Writer *writer, uint64_t first_address, const char *name,
                           const char *file, uint32_t line)
{
    uint64_t name_id = dial9_writer_string(writer, name);
    uint64_t file_id = dial9_writer_string(writer, file);
    uint64_t address = first_address + ++writer->last_id;
    dial9_writer_add(writer, DIAL9_SYMBOL, writer->base_ns,
                     (uint64_t[]){address, 1, name_id, 0, file_id, line});
    return address;
}

/* The library's scripts know kernel functions by their bare names. */
static uint64_t address_of(Dial9Writer *writer, const TraceFrame *frame)
{
    uint64_t address = GPOINTER_TO_SIZE(object_cache_get(&writer->addresses, frame));
    if (address)
        return address;
    g_autofree char *name = frame->function ? g_strdup(frame->function) : frame_name(frame);
    address = add_symbol(writer, frame->module ? 0 : FIRST_KERNEL_ADDRESS, name, frame->file,
                         frame->line);
    object_cache_put(&writer->addresses, frame, GSIZE_TO_POINTER(address));
    return address;
}

static uint64_t add_stack(Dial9Writer *writer, const TraceStack *stack)
{
    g_autoptr(GString) addresses = g_string_new(NULL);
    for (uint32_t i = 0; stack && i < stack->depth; i++)
        put_little_endian(addresses, address_of(writer, stack->frames[i]), 8);
    if (!stack || stack->end != STACK_WHOLE) {
        if (!writer->cut_address)
            writer->cut_address = add_symbol(writer, 0, CUT_NAME, NULL, 0);
        put_little_endian(addresses, writer->cut_address, 8);
    }
    uint64_t id = start_pool_of_one(writer, FRAME_STACK_POOL);
    put_little_endian(writer->out, addresses->len / 8, 4);
    g_string_append_len(writer->out, addresses->str, (gssize)addresses->len);
    flush_frames(writer);
    return id;
}

uint64_t dial9_writer_stack(Dial9Writer *writer, const TraceStack *stack)
{
    if (!stack && !writer->no_stack_id)
        writer->no_stack_id = add_stack(writer, NULL);
    if (!stack)
        return writer->no_stack_id;
    void *id = object_cache_get(&writer->stacks, stack);
    if (!id)
        id = object_cache_put(&writer->stacks, stack, GSIZE_TO_POINTER(add_stack(writer, stack)));
    return GPOINTER_TO_SIZE(id);
}

Dial9Writer *dial9_writer_new(FILE *stream)
{
    Dial9Writer *writer = g_new(Dial9Writer, 1);
    *writer = (Dial9Writer){
        .stream = stream,
        .out = g_string_new_len(HEADER, sizeof HEADER - 1),
        .strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .stacks = object_cache_make(NULL),
        .addresses = object_cache_make(NULL),
    };
    for (Dial9Event event = 0; event < DIAL9_EVENT_COUNT; event++)
        put_schema(writer->out, event);
    flush_frames(writer);
    return writer;
}

void dial9_writer_free(Dial9Writer *writer)
{
    if (!writer)
        return;
    g_string_free(writer->out, true);
    g_hash_table_unref(writer->strings);
    object_cache_clear(&writer->stacks);
    object_cache_clear(&writer->addresses);
    g_free(writer);
}
