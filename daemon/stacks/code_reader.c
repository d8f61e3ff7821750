#include "daemon/stacks/code_reader.h"

#include "daemon/base/procfs.h"
#include "daemon/worker/worker.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <fcntl.h>

#define MAX_ANSWERS 8192

/* A JIT puts new code at old addresses and tells nobody, so an answer soon has to be got again. */
#define RULE_LIFETIME_NS NS_PER_S

/* A JIT that has made a call with a frame pointer will not make one there without. */
#define FRAME_POINTER_LIFETIME_NS (60 * NS_PER_S)

/* After a process has made the worker hang or crash, its code is left alone for this long. */
#define PAUSE_NS (60 * NS_PER_S)

/* The worker may use one part in this many of a CPU, and save up to a second of that. */
#define CPU_SHARE 10
#define MAX_CREDIT_NS NS_PER_S

typedef struct AnswerKey {
    uint64_t space;
    uint64_t place; /* twice the address, plus 1 for a return address. 0 is the whole space. */
} AnswerKey;

typedef struct Answer {
    AnswerKey key;
    uint64_t expires_ns;
    UnwindRule rule;
} Answer;

struct CodeReader {
    void (*answered)(void *context);
    void *context;
    Worker *worker; /* started by the first question */
    GHashTable *answers;
    uint64_t last_space;

    AnswerKey asked;
    int memory; /* of the process that is asked about, or -1 */

    int64_t credit_ns;
    uint64_t credited_ns;
    uint64_t charged_ns;
};

static const UnwindRule no_rule = {.kind = RULE_NONE};

static guint key_hash(const void *pointer)
{
    const AnswerKey *key = pointer;
    return (key->space * 31 + key->place) * 0x9e3779b97f4a7c15U >> 32;
}

static gboolean key_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(AnswerKey)) == 0;
}

CodeReader *code_reader_new(void (*answered)(void *context), void *context)
{
    CodeReader *reader = g_new(CodeReader, 1);
    *reader = (CodeReader){
        .answered = answered,
        .context = context,
        .answers = g_hash_table_new_full(key_hash, key_equal, g_free, NULL),
        .memory = -1,
        .credit_ns = MAX_CREDIT_NS,
    };
    return reader;
}

void code_reader_free(CodeReader *reader)
{
    if (!reader)
        return;
    worker_free(reader->worker);
    fd_close(&reader->memory);
    g_hash_table_unref(reader->answers);
    g_free(reader);
}

uint64_t code_reader_new_space(CodeReader *reader)
{
    return ++reader->last_space;
}

uint64_t code_reader_cpu_ns(const CodeReader *reader)
{
    return reader->worker ? worker_usage(reader->worker).cpu_ns : 0;
}

static void keep(CodeReader *reader, AnswerKey key, const UnwindRule *rule, uint64_t lifetime_ns)
{
    Answer answer = {key, monotonic_ns() + lifetime_ns, *rule};
    g_hash_table_add(reader->answers, g_memdup2(&answer, sizeof answer));
}

static void on_answer(void *context, const WorkerAnswer *answer, G_GNUC_UNUSED const char *failure)
{
    CodeReader *reader = context;
    fd_close(&reader->memory);
    if (g_hash_table_size(reader->answers) >= MAX_ANSWERS)
        g_hash_table_remove_all(reader->answers);
    if (answer) {
        const UnwindRule *rule = &answer->rule;
        bool lasts = reader->asked.place % 2 &&
                     (rule->kind == RULE_FRAME_POINTER || rule->cfa.base == REGISTER_FP);
        keep(reader, reader->asked, rule, lasts ? FRAME_POINTER_LIFETIME_NS : RULE_LIFETIME_NS);
    } else {
        keep(reader, (AnswerKey){reader->asked.space}, &no_rule, PAUSE_NS);
    }
    reader->answered(reader->context);
}

static bool has_credit(CodeReader *reader)
{
    uint64_t now_ns = monotonic_ns(), used_ns = code_reader_cpu_ns(reader);
    int64_t earned_ns = (int64_t)(now_ns - reader->credited_ns) / CPU_SHARE;
    reader->credit_ns = MIN(reader->credit_ns + earned_ns - (int64_t)(used_ns - reader->charged_ns),
                            (int64_t)MAX_CREDIT_NS);
    reader->credited_ns = now_ns;
    reader->charged_ns = used_ns;
    return reader->credit_ns > 0;
}

static bool ask(CodeReader *reader, AnswerKey key, const CodeQuestion *question)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", process_live_thread(question->pid));
    AUTO_FD int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory >= 0 && !reader->worker)
        reader->worker = worker_new(on_answer, reader, NULL);
    if (memory < 0 || !reader->worker)
        return false;
    reader->asked = key;
    reader->memory = g_steal_fd(&memory);
    WorkerRequest request = {
        .kind = REQUEST_READ_CODE,
        .code = {question->address, question->mapping_start, question->mapping_end,
                 question->is_return},
    };
    worker_describe(reader->worker, &request, reader->memory);
    return true;
}

static const UnwindRule *find(const CodeReader *reader, AnswerKey key, uint64_t time_ns)
{
    const Answer *answer = g_hash_table_lookup(reader->answers, &key);
    return answer && time_ns < answer->expires_ns ? &answer->rule : NULL;
}

const UnwindRule *code_reader_rule(CodeReader *reader, const CodeQuestion *question)
{
    AnswerKey key = {question->space, 2 * question->address + question->is_return};
    AnswerKey whole_space = {question->space};
    const UnwindRule *rule =
        find(reader, key, question->time_ns) ?: find(reader, whole_space, question->time_ns);
    if (rule || reader->memory >= 0)
        return rule;
    if (!has_credit(reader))
        return &no_rule;
    if (ask(reader, key, question))
        return NULL;
    if (g_hash_table_size(reader->answers) < MAX_ANSWERS)
        keep(reader, whole_space, &no_rule, RULE_LIFETIME_NS);
    return &no_rule;
}
