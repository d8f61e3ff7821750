/*
 * Runs a reading command on a trace. The first byte of an input chooses the command. The rest is
 * pieces, each of which ends in END_OF_PIECE and is compressed and checksummed here, so that a
 * change to a payload reaches its decoder.
 */
#include "cli/commands.h"
#include "lib/digest/digester.h"
#include "lib/events/topic.h"
#include "lib/trace/block.h"
#include "lib/trace/extract.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/playback.h"
#include "tests/unit/simulated_server.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define END_OF_PIECE "\xfe\xed"
#define SALT 9

/* A piece starts with one of these, or with a BlockKind, two numbers for its times and a payload.
 */
enum {
    PIECE_SEGMENT_HEADER = 0,
    PIECE_VERBATIM = 0x80, /* or more: what follows goes into the file as it is */
};

static const struct {
    const Command *command;
    const char *line;
} readings[] = {
    {&report_command, "report TRACE"},
    {&report_command, "report TRACE --json"},
    {&report_command, "report TRACE --last 20ms --thread *r* --json"},
    {&why_command, "why TRACE --idle --min 1us"},
    {&why_command, "why TRACE --top 9 --json"},
    {&diff_command, "diff TRACE TRACE --base-last 20ms"},
    {&events_command, "events TRACE --last 1s"},
    {&events_command, "events TRACE --frames --json"},
    {&verify_command, "verify TRACE --json"},
    {&snapshot_command, "snapshot TRACE --last 20ms -o OUTPUT"},
    {&view_command, "view TRACE --max-exact 20 -o OUTPUT"},
    {&export_command, "export TRACE --format folded --kind wall"},
    {&export_command, "export TRACE --format pprof --kind offcpu"},
    {&export_command, "export TRACE --format perfetto"},
    {&export_command, "export TRACE --format dial9"},
};

static int trace_fd;
static char **words[G_N_ELEMENTS(readings)];
static BlockPacker *packer;

static Cursor take_piece(Cursor *input)
{
    const uint8_t *end =
        memmem(input->next, cursor_left(input), END_OF_PIECE, strlen(END_OF_PIECE));
    Cursor piece = take_bytes(input, (end ?: input->end) - input->next);
    take_bytes(input, strlen(END_OF_PIECE));
    return piece;
}

/* Each time is a step from the one before, so that blocks stay in order as they are moved about. */
static void pack_block(BlockKind kind, Cursor piece, uint64_t *time_ns, GString *trace)
{
    BlockHeader header = {.kind = kind};
    header.start_ns = *time_ns += unzigzag(take_number(&piece));
    header.end_ns = *time_ns += take_number(&piece);
    g_autoptr(GString) payload =
        g_string_new_len((const char *)piece.next, (gssize)cursor_left(&piece));
    PayloadPart part = {payload, Z_HUFFMAN_ONLY};
    g_assert_true(block_pack(packer, header, SALT, &part, 1, trace, NULL));
}

static GString *pack(Cursor input)
{
    static const SegmentHeader segment = {TRACE_MAGIC, TRACE_VERSION, SALT};
    GString *trace = g_string_new(NULL);
    for (uint64_t time_ns = 0; cursor_left(&input);) {
        Cursor piece = take_piece(&input);
        uint8_t kind = take_byte(&piece);
        if (kind == PIECE_SEGMENT_HEADER)
            g_string_append_len(trace, (const char *)&segment, sizeof segment);
        else if (kind >= PIECE_VERBATIM)
            g_string_append_len(trace, (const char *)piece.next, (gssize)cursor_left(&piece));
        else
            pack_block(kind, piece, &time_ns, trace);
    }
    return trace;
}

/* The reverse, for a sound trace. */
static GString *unpack(const GString *trace)
{
    GString *input = g_string_new(NULL);
    g_autoptr(GString) room = g_string_new(NULL);
    Cursor rest = {(const uint8_t *)trace->str, (const uint8_t *)trace->str + trace->len};
    for (uint64_t time_ns = 0; cursor_left(&rest); g_string_append(input, END_OF_PIECE)) {
        if (memcmp(rest.next, TRACE_MAGIC, TRACE_MAGIC_BYTES) == 0) {
            take_bytes(&rest, sizeof(SegmentHeader));
            put_byte(input, PIECE_SEGMENT_HEADER);
            continue;
        }
        BlockHeader header;
        memcpy(&header, take_bytes(&rest, sizeof header).next, sizeof header);
        Cursor payload;
        g_assert_true(
            block_unpack(&header, take_bytes(&rest, header.size).next, room, &payload, NULL));
        put_byte(input, header.kind);
        put_number(input, zigzag((int64_t)(header.start_ns - time_ns)));
        put_number(input, header.end_ns - header.start_ns);
        g_string_append_len(input, (const char *)payload.next, (gssize)cursor_left(&payload));
        time_ns = header.end_ns;
    }
    return input;
}

void fuzz_one(Cursor input)
{
    size_t choice = take_byte(&input) % G_N_ELEMENTS(readings);
    g_autoptr(GString) trace = pack(input);
    g_assert_cmpint(ftruncate(trace_fd, 0), ==, 0);
    g_assert_cmpint(pwrite(trace_fd, trace->str, trace->len, 0), ==, trace->len);

    const Command *command = readings[choice].command;
    g_auto(Invocation) invocation = invocation_make(command, words[choice], NULL);
    g_autoptr(GError) error = NULL;
    g_assert_true(command->run(&invocation, &error) || error);
}

static void add_seeds(GString *trace)
{
    for (size_t choice = 0; choice < G_N_ELEMENTS(readings); choice++)
        fuzz_add_seed(g_string_prepend_c(unpack(trace), (char)choice));
    g_string_free(trace, true);
}

/* An event of each type, and then a long wait at each of the places that have a finding. */
static void add_rare_events(Simulation *simulation)
{
    static const char *const places[] = {
        "k:schedule k:futex_wait pthread_mutex_lock get",
        "k:schedule k:io_schedule fsync tokio::runtime::task::raw::poll",
        "k:schedule k:pipe_write write",
        "k:schedule k:handle_mm_fault k:asm_exc_page_fault copy",
    };
    TraceEvent event = {
        .time_ns = simulation->end_ns,
        .thread = simulation_thread(simulation, SIMULATED_PID, 1, "worker"),
        .stack = simulation_stack(simulation, "main", STACK_WHOLE),
        .value = 1,
        .duration_ns = 1,
    };
    const TraceThread *waker = simulation_thread(simulation, SIMULATED_PID + 1, 2, "waker");
    const TraceTopic *topic = trace_topic_new("topic", json_pack("{s:[i]}", "key", 1));
    g_ptr_array_add(simulation->objects, (void *)topic);
    for (; event.type < EVENT_TYPE_COUNT; event.type++, event.time_ns += 10) {
        event.topic = trace_event_layouts[event.type].topic_details ? topic : NULL;
        simulation_add(simulation, event);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        const TraceEvent wait[] = {
            {.type = EVENT_SWITCH_OUT,
             .detail = i % 2 ? THREAD_BLOCKED : THREAD_SLEEPING,
             .stack = simulation_stack(simulation, places[i], STACK_WHOLE)},
            {.type = EVENT_WAKEUP, .other = waker, .stack = event.stack},
            {.type = EVENT_SWITCH_IN, .other = waker},
        };
        for (size_t step = 0; step < G_N_ELEMENTS(wait); step++) {
            TraceEvent next = wait[step];
            next.thread = event.thread;
            next.time_ns = event.time_ns += 2 * LONG_WAIT_NS;
            simulation_add(simulation, next);
        }
    }
    simulation->end_ns = event.time_ns;
}

static void digest_interval(void *digester, const Interval *interval)
{
    digester_add_interval(digester, interval);
}

static GString *write_digest(const Simulation *simulation)
{
    g_autoptr(WaitClassifier) rules = wait_classifier_new();
    g_autoptr(Digester) digester = digester_new(simulation->start_ns);
    Timeline *timeline = timeline_new(digest_interval, digester, simulation->start_ns);
    StallDetector *detector = stall_detector_new(timeline, rules);
    stall_detector_set_sinks(detector, (StallSinks){digester, (StallSink)digester_add_stall,
                                                    (TurnSink)digester_add_turn});
    for (guint i = 0; i < simulation->events->len; i++) {
        const TraceEvent *event = &g_array_index(simulation->events, TraceEvent, i);
        digester_add_event(digester, event);
        timeline_add(timeline, event);
    }
    g_autoptr(Digest) digest = digester_sum_up(digester, timeline, detector, simulation->end_ns);
    stall_detector_free(detector);
    timeline_free(timeline);
    GString *trace = g_string_new(NULL);
    g_assert_true(trace_write_digest(digest, &simulated_origin, simulation->start_ns,
                                     WALL_OFFSET_NS, trace_sink_string, trace, NULL));
    return trace;
}

/* A mutation seldom makes a number longer, since the size of its section would have to follow. */
static void add_extreme_seeds(Simulation *simulation)
{
    uint64_t stretch = (MAX_TIME_NS - 1) / simulation->end_ns;
    const TraceProcess *process = trace_process_intern(&(TraceProcess){.pid = UINT32_MAX});
    const TraceThread *nameless = trace_thread_intern(
        &(TraceThread){.process = process, .tid = UINT32_MAX, .born_ns = UINT64_MAX});
    g_ptr_array_add(simulation->objects, (void *)process);
    g_ptr_array_add(simulation->objects, (void *)nameless);
    for (guint i = 0; i < simulation->events->len; i++) {
        TraceEvent *event = &g_array_index(simulation->events, TraceEvent, i);
        bool is_loss = event->type == EVENT_LOST;
        event->time_ns *= stretch;
        event->value = UINT64_MAX >> i % 2;
        event->duration_ns = is_loss ? 1 : MAX_TIME_NS - 1;
        event->cpu = UINT16_MAX - event->cpu;
        if (event->thread && event->thread->tid == SIMULATED_PID)
            event->thread = nameless;
    }
    simulation->end_ns *= stretch;
    TraceOrigin origin = {.cpu_count = UINT32_MAX};
    add_seeds(simulation_write(
        simulation, (WritingPlan){.origin = &origin, .wall_step_ns = INT64_MAX - WALL_OFFSET_NS}));
    add_seeds(write_digest(simulation));
}

/* A reader takes up only the first roles block, so this begins where roles are known. */
static void add_server_seeds(void)
{
    g_autoptr(Simulation) simulation = simulation_serve(2, 16);
    g_autoptr(GString) whole = simulation_write(simulation, (WritingPlan){0});
    g_autoptr(TraceReader) reader = source_from_bytes(whole->str, whole->len, NULL);
    const GArray *events = simulation->events;
    TraceWindow window = {g_array_index(events, TraceEvent, events->len / 4 * 3).time_ns,
                          reader->end_ns};
    GString *part = g_string_new(NULL);
    g_assert_true(trace_extract(reader, window, trace_sink_string, part, &(uint64_t){0}, NULL));
    add_seeds(part);
}

static void add_all_seeds(void)
{
    g_autofree char *golden = NULL;
    size_t size;
    g_assert_true(g_file_get_contents("tests/golden/v1.d9", &golden, &size, NULL));
    add_seeds(g_string_new_len(golden, (gssize)size));

    g_autoptr(Simulation) simulation = simulation_run(1, 60);
    add_rare_events(simulation);
    add_seeds(simulation_write(simulation, (WritingPlan){.flush_every = 30, .rotate_every = 50}));

    /* A digest, and the golden trace as what followed a reboot. */
    add_seeds(g_string_append_len(write_digest(simulation), golden, (gssize)size));
    add_extreme_seeds(simulation);
    add_server_seeds();
}

void fuzz_set_up(void)
{
    g_unsetenv("DEBUGINFOD_URLS");
    packer = block_packer_new();
    trace_fd = memfd_create("trace", MFD_CLOEXEC);
    g_autofree char *trace_path = g_strdup_printf("/proc/self/fd/%d", trace_fd);
    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++) {
        g_autoptr(GString) line = g_string_new(readings[i].line);
        g_string_replace(line, "TRACE", trace_path, 0);
        g_string_replace(line, "OUTPUT", fuzz_scratch_path("output"), 0);
        words[i] = g_strsplit(line->str, " ", 0);
    }
    add_all_seeds();
}
