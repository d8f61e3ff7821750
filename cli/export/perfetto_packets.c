#include "cli/export/perfetto_packets.h"

#include "cli/analysis/stack_names.h"
#include "lib/base/text.h"

#define SEQUENCE_ID 1
#define INCREMENTAL_STATE_CLEARED 1

/* The iids that every trace defines at its start. Each kind of object has iids of its own. */
enum {
    CUT_IID = 1,    /* a mapping, a frame, and a stack of that frame alone */
    KERNEL_IID = 2, /* a mapping */
};

void perfetto_write(PerfettoPackets *packets, Perfetto__TracePacket packet)
{
    packet.trusted_packet_sequence_id = SEQUENCE_ID;
    Perfetto__Trace trace = {PERFETTO(trace), 1, (Perfetto__TracePacket *[]){&packet}};
    g_byte_array_set_size(packets->packed, perfetto__trace__get_packed_size(&trace));
    fwrite(packets->packed->data, 1, perfetto__trace__pack(&trace, packets->packed->data),
           packets->stream);
}

void perfetto_write_at(PerfettoPackets *packets, uint64_t time_ns, Perfetto__TracePacket packet)
{
    packet.has_timestamp = true;
    packet.timestamp = time_ns;
    perfetto_write(packets, packet);
}

static void define(PerfettoPackets *packets, Perfetto__InternedData data)
{
    perfetto_write(packets,
                   (Perfetto__TracePacket){PERFETTO(trace_packet), .interned_data = &data});
}

/* Perfetto puts a slash before each part of a path, and takes a build id as bytes. */
static void define_mapping(PerfettoPackets *packets, uint64_t iid, const char *path,
                           const char *hex)
{
    g_autofree char *text = text_printable(path ? path + (*path == '/') : "");
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (; hex && hex[0] && hex[1]; hex += 2) {
        uint8_t byte = g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1]);
        g_byte_array_append(bytes, &byte, 1);
    }
    Perfetto__InternedString name = {
        PERFETTO(interned_string), iid, {strlen(text), (uint8_t *)text}};
    Perfetto__InternedString build_id = {PERFETTO(interned_string), iid, {bytes->len, bytes->data}};
    Perfetto__Mapping mapping = {PERFETTO(mapping), iid, iid, 1, &iid};
    define(packets, (Perfetto__InternedData){
                        PERFETTO(interned_data),
                        .n_mapping_paths = 1,
                        .mapping_paths = (Perfetto__InternedString *[]){&name},
                        .n_build_ids = 1,
                        .build_ids = (Perfetto__InternedString *[]){&build_id},
                        .n_mappings = 1,
                        .mappings = (Perfetto__Mapping *[]){&mapping},
                    });
}

static void define_frame(PerfettoPackets *packets, uint64_t iid, const char *function,
                         uint64_t mapping_iid, uint64_t offset)
{
    g_autofree char *text = text_printable(function);
    Perfetto__InternedString name = {
        PERFETTO(interned_string), iid, {strlen(text), (uint8_t *)text}};
    Perfetto__Frame frame = {PERFETTO(frame), iid, iid, mapping_iid, offset};
    define(packets, (Perfetto__InternedData){
                        PERFETTO(interned_data),
                        .n_function_names = 1,
                        .function_names = (Perfetto__InternedString *[]){&name},
                        .n_frames = 1,
                        .frames = (Perfetto__Frame *[]){&frame},
                    });
}

static void define_stack(PerfettoPackets *packets, uint64_t iid, uint64_t *frames, size_t depth)
{
    Perfetto__Callstack stack = {PERFETTO(callstack), iid, depth, frames};
    define(packets, (Perfetto__InternedData){PERFETTO(interned_data), .n_callstacks = 1,
                                             .callstacks = (Perfetto__Callstack *[]){&stack}});
}

/* Returns whether the object has yet to be defined. */
static bool assign_iid(PerfettoPackets *packets, ObjectCache *cache, const void *object,
                       uint64_t *iid)
{
    *iid = GPOINTER_TO_SIZE(object_cache_get(cache, object));
    if (*iid)
        return false;
    *iid = ++packets->last_iid;
    object_cache_put(cache, object, GSIZE_TO_POINTER(*iid));
    return true;
}

static uint64_t frame_iid(PerfettoPackets *packets, const TraceFrame *frame)
{
    uint64_t iid, mapping_iid = KERNEL_IID;
    if (!assign_iid(packets, &packets->frames, frame, &iid))
        return iid;
    if (frame->module && assign_iid(packets, &packets->modules, frame->module, &mapping_iid))
        define_mapping(packets, mapping_iid, frame->module->path, frame->module->build_id);
    g_autofree char *name = frame_name(frame);
    define_frame(packets, iid, name, mapping_iid, frame->offset);
    return iid;
}

uint64_t perfetto_stack_iid(PerfettoPackets *packets, const TraceStack *stack)
{
    uint64_t iid = CUT_IID;
    if (!stack || !stack->depth || !assign_iid(packets, &packets->stacks, stack, &iid))
        return iid;
    g_autofree uint64_t *frames = g_new(uint64_t, stack->depth + 1);
    size_t depth = 0;
    if (stack->end != STACK_WHOLE)
        frames[depth++] = CUT_IID;
    for (uint32_t i = stack->depth; i > 0; i--)
        frames[depth++] = frame_iid(packets, stack->frames[i - 1]);
    define_stack(packets, iid, frames, depth);
    return iid;
}

PerfettoPackets perfetto_packets_make(FILE *stream)
{
    PerfettoPackets packets = {
        .stream = stream,
        .packed = g_byte_array_new(),
        .last_iid = KERNEL_IID,
        .stacks = object_cache_make(NULL),
        .frames = object_cache_make(NULL),
        .modules = object_cache_make(NULL),
    };
    perfetto_write(&packets,
                   (Perfetto__TracePacket){PERFETTO(trace_packet), .has_sequence_flags = true,
                                           .sequence_flags = INCREMENTAL_STATE_CLEARED});
    define_mapping(&packets, KERNEL_IID, "kernel", NULL);
    define_mapping(&packets, CUT_IID, CUT_NAME, NULL);
    define_frame(&packets, CUT_IID, CUT_NAME, CUT_IID, 0);
    define_stack(&packets, CUT_IID, (uint64_t[]){CUT_IID}, 1);
    return packets;
}

void perfetto_packets_clear(PerfettoPackets *packets)
{
    g_byte_array_unref(packets->packed);
    object_cache_clear(&packets->stacks);
    object_cache_clear(&packets->frames);
    object_cache_clear(&packets->modules);
}
