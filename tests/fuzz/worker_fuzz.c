/*
 * Plays a worker that a file has taken over, while the daemon unwinds a stack by its answers. An
 * input is a section for each answer, which holds patches to an empty one: an offset and a section.
 */
#include "daemon/stacks/address_space.h"
#include "daemon/worker/worker.h"
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

#define CODE_START 0x400000
#define STACK_START 0x800000
#define STACK_WORDS 64

/* These take the place of daemon/worker/worker.c, and its process. */

struct Worker {
    WorkerCallback *callback;
    void *context;
    bool is_asked;
};

static Worker impostor;

Worker *worker_new(WorkerCallback *callback, void *context, G_GNUC_UNUSED GError **error)
{
    impostor = (Worker){callback, context};
    return &impostor;
}

void worker_free(G_GNUC_UNUSED Worker *worker)
{
}

void worker_describe(Worker *worker, const WorkerRequest *question, int fd)
{
    g_assert_true(!worker->is_asked && (fd >= 0) == (question->offer == OFFER_FILE ||
                                                     question->offer == OFFER_CANDIDATE));
    worker->is_asked = true;
}

void worker_give_up(Worker *worker)
{
    worker->is_asked = false;
}

bool worker_forget(G_GNUC_UNUSED Worker *worker, G_GNUC_UNUSED uint64_t file_id)
{
    return true;
}

WorkerUsage worker_usage(G_GNUC_UNUSED const Worker *worker)
{
    return (WorkerUsage){0};
}

static MappingInfo mapping = {.start = CODE_START, .end = CODE_START + SMALLEST_PAGE_BYTES};

static bool is_answered;

static void answer_with(Cursor patches)
{
    g_autofree WorkerAnswer *answer = g_new0(WorkerAnswer, 1);
    while (cursor_left(&patches)) {
        size_t offset = take_number(&patches) % sizeof *answer;
        Cursor patch = take_section(&patches);
        memcpy((char *)answer + offset, patch.next,
               MIN(cursor_left(&patch), sizeof *answer - offset));
    }
    for (is_answered = false; !impostor.is_asked && !is_answered;)
        g_main_context_iteration(NULL, true);
    if (is_answered)
        return;
    impostor.is_asked = false;
    if (worker_answer_is_valid(answer))
        impostor.callback(impostor.context, answer, NULL);
    else
        impostor.callback(impostor.context, NULL, "it is malformed");
}

static void on_answered(G_GNUC_UNUSED void *context)
{
    is_answered = true;
}

void fuzz_one(Cursor input)
{
    g_autoptr(Modules) modules = modules_new(on_answered, NULL, NULL);
    g_autoptr(Module) module = modules_open(modules, getpid(), &mapping);
    g_autoptr(AddressSpace) space = address_space_new(getpid());
    address_space_map(space, &mapping, module);

    /* Frame pointers and return addresses take turns. */
    uint64_t words[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = i % 2 ? CODE_START + i : STACK_START + (i + 2) * sizeof *words;
    StackCopy copy = {
        .registers =
            {[REGISTER_IP] = CODE_START, [REGISTER_SP] = STACK_START, [REGISTER_FP] = STACK_START},
        .chunks = &(StackChunk){STACK_START, sizeof words, (const uint8_t *)words},
        .chunk_count = 1,
    };
    static Unwound unwound;
    while (!address_space_unwind(space, &copy, &unwound))
        answer_with(take_section(&input));
    trace_unref(unwound.stack);
    modules_tidy(modules);
}

/* A patch for each run of bytes that are not 0. */
static void put_answer(GString *seed, const WorkerAnswer *answer)
{
    g_autoptr(GString) patches = g_string_new(NULL);
    const char *bytes = (const char *)answer;
    for (size_t offset = 0; offset < sizeof *answer; offset++) {
        size_t size = strlen(bytes + offset);
        if (!size)
            continue;
        put_number(patches, offset);
        put_number(patches, size);
        g_string_append(patches, bytes + offset);
        offset += size;
    }
    put_section(seed, patches);
}

void fuzz_set_up(void)
{
    mapping.path = fuzz_scratch_path("program");
    struct stat status;
    g_assert_true(g_file_set_contents(mapping.path, "code", -1, NULL) &&
                  g_file_set_contents(fuzz_scratch_path("program.debug"), "names", -1, NULL) &&
                  stat(mapping.path, &status) == 0);
    mapping.device = status.st_dev;
    mapping.inode = status.st_ino;

    static WorkerAnswer answers[] = {
        {.build_id = "c0ffee", .name_count = 2, .names = {{1, 6, 7}, {6}}, .text = "\0main\0a.c"},
        {.build_id = "c0ffee", .debug_link = "program.debug", .wants = WANTS_DEBUG_FILE},
        {.wants = WANTS_FILE},
        {.debug_link = "../program.debug", .wants = WANTS_DEBUG_FILE + DEBUG_FILE_SHARED},
        {.name_count = 1, .callee = 1, .folded_count = 2, .text = "\0main"},
        {.problem = "not an ELF file"},
        {.dwarf_gap = DWARF_GAP_TOO_LARGE, .bias = SMALLEST_PAGE_BYTES, .rule.kind = RULE_ROOT},
    };
    answers[0].rule = answers[4].rule = unwind_rule_for_frame_pointer();
    for (size_t i = 0; i < G_N_ELEMENTS(answers); i++) {
        GString *seed = g_string_new(NULL);
        put_answer(seed, &answers[i]);
        put_answer(seed, &answers[i]);
        put_answer(seed, &answers[0]);
        fuzz_add_seed(seed);
    }
}
