#include "cli/export/ctf_writer.h"

#include "cli/export/little_endian.h"
#include "cli/files/output_directory.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <inttypes.h>

#define PACKET_MAGIC 0xc1fc1fc1
#define PACKET_HEADER_BYTES 56
#define PACKET_BYTES 65536

#define METADATA_START "/* CTF 1.8 */\n/* Exported by dial9ctl. */\n"

static const OutputSignature signature = {"metadata", METADATA_START,
                                          "^(cpu_[0-9]+|notices|losses|readings|turns)$"};

typedef struct Field {
    const char *name;
    size_t size; /* of a signed integer; 0 for text */
} Field;

/* Trace Compass goes by LTTng's names. Priorities are not recorded, so they are left out. */
static const struct {
    const char *name;
    Field fields[9];
} layouts[CTF_EVENT_COUNT] = {
    [CTF_SWITCH] = {"sched_switch",
                    {{"prev_comm"},
                     {"prev_tid", 4},
                     {"prev_state", 4},
                     {"next_comm"},
                     {"next_tid", 4},
                     {"synthetic", 1}}},
    [CTF_WAKING] = {"sched_waking",
                    {{"comm"}, {"tid", 4}, {"target_cpu", 4}, {"waker_context"}, {"waker_tid", 4}}},
    [CTF_PROCESS_STATE] = {"lttng_statedump_process_state",
                           {{"tid", 4}, {"pid", 4}, {"ppid", 4}, {"name"}, {"status", 4}}},
    [CTF_PROCESS_FREE] = {"sched_process_free", {{"tid", 4}}},
    [CTF_SAMPLE] = {"dial9_sample", {{"comm"}, {"tid", 4}, {"stack"}}},
    [CTF_NOTICE] = {"dial9_notice", {{"text"}, {"duration_ns", 8}}},
    [CTF_ANNOTATION] = {"dial9_event",
                        {{"kind"},
                         {"comm"},
                         {"tid", 4},
                         {"name"},
                         {"value", 8},
                         {"duration_ns", 8},
                         {"details"},
                         {"stack"}}},
    [CTF_TURN] = {"dial9_turn",
                  {{"kind"},
                   {"comm"},
                   {"tid", 4},
                   {"duration_ns", 8},
                   {"usual_ns", 8},
                   {"activity"},
                   {"stack"}}},
};

/* Trace Compass looks for sched_waking only in what claims to be from LTTng 2.8 or later. */
static const char metadata_format[] = METADATA_START
    "typealias integer { size = 8; align = 8; signed = true; } := int8_t;\n"
    "typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
    "typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
    "typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
    "typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
    "trace {\n"
    "  major = 1; minor = 8; byte_order = le;\n"
    "  packet.header := struct { uint32_t magic; uint32_t stream_id; uint32_t stream_instance_id; "
    "};\n"
    "};\n"
    "env {\n"
    "  domain = \"kernel\"; sysname = \"Linux\"; hostname = \"%s\"; kernel_release = \"%s\";\n"
    "  tracer_name = \"lttng-modules\"; tracer_major = 2; tracer_minor = 12; tracer_patchlevel = "
    "0;\n"
    "};\n"
    "clock {\n"
    "  name = \"monotonic\"; freq = 1000000000; absolute = true;\n"
    "  offset_s = %" PRId64 "; offset = %" PRId64 ";\n"
    "};\n"
    "typealias integer {\n"
    "  size = 64; align = 8; signed = false; map = clock.monotonic.value;\n"
    "} := uint64_clock_t;\n"
    "stream {\n"
    "  id = 0;\n"
    "  packet.context := struct {\n"
    "    uint64_clock_t timestamp_begin; uint64_clock_t timestamp_end;\n"
    "    uint64_t content_size; uint64_t packet_size; uint64_t events_discarded; uint32_t cpu_id;\n"
    "  };\n"
    "  event.header := struct { uint8_t id; uint64_clock_t timestamp; };\n"
    "};\n";

/* A file, and the packet that is being filled for it. */
typedef struct Stream {
    GString *events;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t lost_events; /* so far */
} Stream;

enum {
    LOSS_STREAM,
    NOTICE_STREAM,
    READING_STREAM, /* counters and marks */
    TURN_STREAM,
    FIRST_CPU_STREAM
};

struct CtfWriter {
    OutputDirectory *directory;
    GArray *streams;
};

static Stream *find_stream(CtfWriter *writer, guint index)
{
    while (writer->streams->len <= index)
        g_array_append_vals(writer->streams, &(Stream){g_string_new(NULL)}, 1);
    return &g_array_index(writer->streams, Stream, index);
}

static void write_packet(CtfWriter *writer, guint index)
{
    Stream *stream = find_stream(writer, index);
    guint cpu = MAX(index, FIRST_CPU_STREAM) - FIRST_CPU_STREAM;
    uint64_t bits = (PACKET_HEADER_BYTES + stream->events->len) * 8;
    g_autoptr(GString) packet = g_string_new(NULL);
    put_little_endian(packet, PACKET_MAGIC, 4);
    put_little_endian(packet, 0, 4);
    put_little_endian(packet, index, 4);
    put_little_endian(packet, stream->start_ns, 8);
    put_little_endian(packet, stream->end_ns, 8);
    put_little_endian(packet, bits, 8);
    put_little_endian(packet, bits, 8);
    put_little_endian(packet, stream->lost_events, 8);
    put_little_endian(packet, cpu, 4);
    g_string_append_len(packet, stream->events->str, (gssize)stream->events->len);
    g_string_truncate(stream->events, 0);

    static const char *const names[] = {[LOSS_STREAM] = "losses",
                                        [NOTICE_STREAM] = "notices",
                                        [READING_STREAM] = "readings",
                                        [TURN_STREAM] = "turns"};
    g_autofree char *cpu_name = g_strdup_printf("cpu_%u", cpu);
    output_directory_append(writer->directory, index < FIRST_CPU_STREAM ? names[index] : cpu_name,
                            packet);
}

/* For an empty string, babeltrace2 2.0 shows what the field held in an earlier event. */
static void put_text_field(GString *out, const char *text)
{
    g_string_append(out, *text ? text : "-");
    g_string_append_c(out, '\0');
}

void ctf_writer_add(CtfWriter *writer, int cpu, uint64_t time_ns, CtfEvent event,
                    const CtfValue *values)
{
    guint cpuless_index = event == CTF_NOTICE ? NOTICE_STREAM
                          : event == CTF_TURN ? TURN_STREAM
                                              : READING_STREAM;
    guint index = cpu == CTF_NO_CPU ? cpuless_index : (guint)(FIRST_CPU_STREAM + cpu);
    Stream *stream = find_stream(writer, index);
    if (!stream->events->len)
        stream->start_ns = time_ns;
    stream->end_ns = time_ns;

    put_little_endian(stream->events, event, 1);
    put_little_endian(stream->events, time_ns, 8);
    for (const Field *field = layouts[event].fields; field->name; field++, values++) {
        if (field->size)
            put_little_endian(stream->events, values->number, field->size);
        else
            put_text_field(stream->events, values->text);
    }
    if (stream->events->len >= PACKET_BYTES)
        write_packet(writer, index);
}

/* Readers put a loss between the ends of two packets whose counts differ. */
void ctf_writer_add_loss(CtfWriter *writer, uint64_t start_ns, uint64_t end_ns, uint64_t count)
{
    Stream *stream = find_stream(writer, LOSS_STREAM);
    stream->start_ns = stream->end_ns = start_ns;
    write_packet(writer, LOSS_STREAM);
    stream->end_ns = end_ns;
    stream->lost_events += count;
    write_packet(writer, LOSS_STREAM);
}

static char *string_literal(const char *bytes)
{
    g_autofree char *text = text_printable(bytes);
    GString *literal = g_string_new(text);
    g_string_replace(literal, "\\", "\\\\", 0);
    g_string_replace(literal, "\"", "\\\"", 0);
    return g_string_free(literal, false);
}

static void declare_event(GString *metadata, CtfEvent event)
{
    g_string_append_printf(
        metadata, "event {\n  name = \"%s\"; id = %u; stream_id = 0;\n  fields := struct {\n",
        layouts[event].name, event);
    for (const Field *field = layouts[event].fields; field->name; field++) {
        if (field->size)
            g_string_append_printf(metadata, "    int%zu_t _%s;\n", field->size * 8, field->name);
        else
            g_string_append_printf(metadata, "    string _%s;\n", field->name);
    }
    g_string_append(metadata, "  };\n};\n");
}

bool ctf_writer_commit(CtfWriter *writer, const TraceOrigin *origin, int64_t wall_offset_ns,
                       GError **error)
{
    for (guint index = 0; index < writer->streams->len; index++)
        if (find_stream(writer, index)->events->len)
            write_packet(writer, index);

    /* In a CTF clock's offset, only the seconds may be negative. */
    const int64_t second_ns = NS_PER_S;
    int64_t rest_ns = (wall_offset_ns % second_ns + second_ns) % second_ns;
    g_autofree char *host = string_literal(origin->host);
    g_autofree char *kernel = string_literal(origin->kernel);
    g_autoptr(GString) metadata = g_string_new(NULL);
    g_string_printf(metadata, metadata_format, host, kernel, (wall_offset_ns - rest_ns) / second_ns,
                    rest_ns);
    for (CtfEvent event = 0; event < CTF_EVENT_COUNT; event++)
        declare_event(metadata, event);
    output_directory_append(writer->directory, signature.file, metadata);
    return output_directory_commit(writer->directory, error);
}

bool ctf_writer_has_failed(const CtfWriter *writer)
{
    return output_directory_has_failed(writer->directory);
}

static void clear_stream(void *stream)
{
    g_string_free(((Stream *)stream)->events, true);
}

CtfWriter *ctf_writer_open(const char *path, GError **error)
{
    OutputDirectory *directory = output_directory_open(path, &signature, error);
    if (!directory)
        return NULL;
    CtfWriter *writer = g_new(CtfWriter, 1);
    *writer = (CtfWriter){directory, g_array_new(false, false, sizeof(Stream))};
    g_array_set_clear_func(writer->streams, clear_stream);
    return writer;
}

void ctf_writer_free(CtfWriter *writer)
{
    if (!writer)
        return;
    output_directory_free(writer->directory);
    g_array_unref(writer->streams);
    g_free(writer);
}
