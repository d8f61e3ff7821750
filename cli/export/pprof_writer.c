/* Protobuf messages laid end to end read as one, so each part goes out as a Profile of its own. */
#include "cli/export/pprof_writer.h"

#include "cli/analysis/stack_names.h"
#include "cli/export/pprof.pb-c.h"
#include "lib/base/text.h"
#include "lib/events/names_only.h"

#define ZLIB_CONST
#include <zlib.h>

#define A(message) PROTOBUF_C_MESSAGE_INIT(&pprof__##message##__descriptor)

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

/* A trace has offsets and no addresses, so each file is given as mapped whole at address 0. */
#define MAPPING_LIMIT (UINT64_C(1) << 56)

static const char *const amount_names[PROFILE_KIND_COUNT] = {
    [PROFILE_CPU] = "cpu",
    [PROFILE_OFFCPU] = "off_cpu",
    [PROFILE_WALL] = "wall",
    [PROFILE_MEMORY] = "space",
};

struct PprofWriter {
    FILE *stream;
    z_stream gzip;
    GByteArray *packed;
    ProfileKind kind;
    uint64_t samples;
    uint64_t amount;
    const char *amount_name;
    const char *unit;

    /* Each table maps what has been written to its id. */
    GHashTable *strings;
    GHashTable *functions; /* by the ids of name and file */
    GHashTable *locations; /* by a stack of the frames at one address */
    GHashTable *modules;

    /* Written last, because pprof takes the first for the program. */
    GPtrArray *mappings;
    bool has_program;
};

static void compress_bytes(PprofWriter *writer, const uint8_t *bytes, size_t size, int flush)
{
    uint8_t chunk[16384];
    writer->gzip.next_in = bytes;
    writer->gzip.avail_in = size;
    do {
        writer->gzip.next_out = chunk;
        writer->gzip.avail_out = sizeof chunk;
        deflate(&writer->gzip, flush);
        fwrite(chunk, 1, sizeof chunk - writer->gzip.avail_out, writer->stream);
    } while (!writer->gzip.avail_out);
}

static void write_part(PprofWriter *writer, Pprof__Profile part)
{
    g_byte_array_set_size(writer->packed, pprof__profile__get_packed_size(&part));
    pprof__profile__pack(&part, writer->packed->data);
    compress_bytes(writer, writer->packed->data, writer->packed->len, Z_NO_FLUSH);
}

static uint64_t find_id(GHashTable *table, const void *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table, key));
}

static uint64_t give_id(GHashTable *table, void *key)
{
    size_t id = g_hash_table_size(table) + 1;
    g_hash_table_insert(table, key, GSIZE_TO_POINTER(id));
    return id;
}

static int64_t string_id(PprofWriter *writer, const char *bytes)
{
    if (!bytes || !*bytes)
        return 0;
    uint64_t id = find_id(writer->strings, bytes);
    if (id)
        return id;
    g_autofree char *text = text_printable(bytes);
    write_part(writer, (Pprof__Profile){A(profile), .n_string_table = 1, .string_table = &text});
    return give_id(writer->strings, g_strdup(bytes));
}

/* GLib's own hash of a pointer drops the upper half. */
static guint hash_pair(const void *key)
{
    return (GPOINTER_TO_SIZE(key) >> 32) * 31 + GPOINTER_TO_SIZE(key);
}

static uint64_t function_id(PprofWriter *writer, const TraceFrame *frame)
{
    g_autofree char *name = frame_name(frame);
    Pprof__Function function = {A(function), .name = string_id(writer, name)};
    function.filename = string_id(writer, frame->file);
    void *key = GSIZE_TO_POINTER(function.name << 32 | function.filename);
    function.id = find_id(writer->functions, key);
    if (!function.id) {
        function.id = give_id(writer->functions, key);
        write_part(writer, (Pprof__Profile){A(profile), .n_function = 1,
                                            .function = (Pprof__Function *[]){&function}});
    }
    return function.id;
}

static uint64_t mapping_id(PprofWriter *writer, const TraceModule *module)
{
    uint64_t id = find_id(writer->modules, module);
    if (id)
        return id;
    const char *path = module ? module->path : "[kernel]";
    /* The flags keep pprof from looking for names in files of the reader's machine. */
    Pprof__Mapping mapping = {
        A(mapping),
        .id = give_id(writer->modules, trace_ref(module)),
        .memory_limit = MAPPING_LIMIT,
        .has_functions = true,
        .has_filenames = true,
        .has_line_numbers = true,
        .has_inline_frames = true,
    };
    mapping.filename = string_id(writer, path);
    mapping.build_id = string_id(writer, module ? module->build_id : NULL);
    bool is_program =
        !writer->has_program && path && *path == '/' && !strstr(module_name(module), ".so");
    writer->has_program |= is_program;
    g_ptr_array_insert(writer->mappings, is_program ? 0 : -1, g_memdup2(&mapping, sizeof mapping));
    return mapping.id;
}

static uint64_t location_id(PprofWriter *writer, const TraceFrame *const *frames, uint32_t count)
{
    const TraceStack *key = trace_stack_intern(&(TraceStack){.depth = count, .frames = frames});
    Pprof__Location location = {A(location), .id = find_id(writer->locations, key)};
    if (location.id) {
        trace_unref(key);
        return location.id;
    }

    g_autofree Pprof__Line *lines = g_new(Pprof__Line, count);
    g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, count);
    for (uint32_t i = 0; i < count; i++) {
        lines[i] = (Pprof__Line){A(line), function_id(writer, frames[i]), frames[i]->line};
        pointers[i] = &lines[i];
    }
    location.id = give_id(writer->locations, (void *)key);
    location.mapping_id = mapping_id(writer, frames[0]->module);
    location.address = frames[0]->offset;
    location.n_line = count;
    location.line = pointers;
    write_part(writer, (Pprof__Profile){A(profile), .n_location = 1,
                                        .location = (Pprof__Location *[]){&location}});
    return location.id;
}

static void locate_name(PprofWriter *writer, const char *name, GArray *locations)
{
    const TraceModule *nowhere = trace_module_intern(&(TraceModule){.path = ""});
    const TraceFrame *frame =
        trace_frame_intern(&(TraceFrame){.function = name, .module = nowhere});
    uint64_t id = location_id(writer, &frame, 1);
    g_array_append_val(locations, id);
    trace_unref(frame);
    trace_unref(nowhere);
}

static void locate_stack(PprofWriter *writer, const TraceStack *stack, GArray *locations)
{
    for (uint32_t first = 0, last = 0; stack && last < stack->depth; last++) {
        if (stack->frames[last]->inlined && last + 1 < stack->depth)
            continue;
        uint64_t id = location_id(writer, stack->frames + first, last + 1 - first);
        g_array_append_val(locations, id);
        first = last + 1;
    }
    if (!stack || stack->end != STACK_WHOLE)
        locate_name(writer, CUT_NAME, locations);
}

void pprof_writer_add(PprofWriter *writer, const PprofSample *sample)
{
    g_autoptr(GArray) locations = g_array_new(false, false, sizeof(uint64_t));
    for (const char *const *name = sample->names; name && *name; name++)
        locate_name(writer, *name, locations);
    if (!sample->names)
        locate_stack(writer, sample->stack, locations);

    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *pair = sample->labels; pair && *pair; pair += 2) {
        Pprof__Label label = {A(label), .key = string_id(writer, pair[0])};
        label.str = string_id(writer, pair[1]);
        if (label.str)
            g_ptr_array_add(labels, g_memdup2(&label, sizeof label));
    }

    bool has_count = writer->kind == PROFILE_CPU;
    int64_t values[] = {sample->samples, sample->amount};
    Pprof__Sample message = {
        A(sample),
        .n_location_id = locations->len,
        .location_id = (uint64_t *)locations->data,
        .n_value = 1 + has_count,
        .value = values + !has_count,
        .n_label = labels->len,
        .label = (Pprof__Label **)labels->pdata,
    };
    write_part(writer, (Pprof__Profile){A(profile), .n_sample = 1,
                                        .sample = (Pprof__Sample *[]){&message}});
    writer->samples += sample->samples;
    writer->amount += sample->amount;
}

void pprof_writer_count_event(PprofWriter *writer, const char *name)
{
    writer->amount_name = name;
    writer->unit = "count";
}

void pprof_writer_comment(PprofWriter *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    int64_t id = string_id(writer, text);
    write_part(writer, (Pprof__Profile){A(profile), .n_comment = 1, .comment = &id});
}

static Pprof__ValueType value_type(PprofWriter *writer, const char *type, const char *unit)
{
    Pprof__ValueType value = {A(value_type), .type = string_id(writer, type)};
    value.unit = string_id(writer, unit);
    return value;
}

void pprof_writer_finish(PprofWriter *writer, int64_t start_wall_ns, uint64_t duration_ns)
{
    bool has_count = writer->kind == PROFILE_CPU;
    Pprof__ValueType count = value_type(writer, "samples", "count");
    Pprof__ValueType amount = value_type(writer, writer->amount_name, writer->unit);
    Pprof__ValueType *types[] = {&count, &amount};
    write_part(writer, (Pprof__Profile){
                           A(profile),
                           .n_sample_type = 1 + has_count,
                           .sample_type = types + !has_count,
                           .n_mapping = writer->mappings->len,
                           .mapping = (Pprof__Mapping **)writer->mappings->pdata,
                           .has_time_nanos = true,
                           .time_nanos = start_wall_ns,
                           .has_duration_nanos = true,
                           .duration_nanos = duration_ns,
                           .period_type = &amount,
                           .has_period = true,
                           .period = has_count ? writer->amount / MAX(writer->samples, 1) : 1,
                       });
    compress_bytes(writer, NULL, 0, Z_FINISH);
}

PprofWriter *pprof_writer_new(FILE *stream, ProfileKind kind)
{
    PprofWriter *writer = g_new(PprofWriter, 1);
    *writer = (PprofWriter){
        .stream = stream,
        .packed = g_byte_array_new(),
        .kind = kind,
        .amount_name = amount_names[kind],
        .unit = kind == PROFILE_MEMORY ? "bytes" : "nanoseconds",
        .strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .functions = g_hash_table_new(hash_pair, NULL),
        .locations = g_hash_table_new_full(NULL, NULL, trace_release, NULL),
        .modules = g_hash_table_new_full(NULL, NULL, trace_release, NULL),
        .mappings = g_ptr_array_new_with_free_func(g_free),
    };
    if (deflateInit2(&writer->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    write_part(writer,
               (Pprof__Profile){A(profile), .n_string_table = 1, .string_table = (char *[]){""}});
    return writer;
}

void pprof_writer_free(PprofWriter *writer)
{
    if (!writer)
        return;
    deflateEnd(&writer->gzip);
    g_byte_array_unref(writer->packed);
    g_hash_table_unref(writer->strings);
    g_hash_table_unref(writer->functions);
    g_hash_table_unref(writer->locations);
    g_hash_table_unref(writer->modules);
    g_ptr_array_unref(writer->mappings);
    g_free(writer);
}
