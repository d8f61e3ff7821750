/* The worker process: it parses targets' files, so that the daemon never does. */
#include "daemon/worker/worker_main.h"

#include "daemon/worker/confine.h"
#include "daemon/worker/generated_code.h"
#include "daemon/worker/messages.h"
#include "daemon/worker/parsed_files.h"
#include "lib/base/fd.h"

#include <stdlib.h>
#include <sys/prctl.h>

#define MAX_STRING_BYTES 1024

/* Returns the string's offset, which is 0 for an empty one. There must be room. */
static uint16_t add_string(WorkerAnswer *answer, size_t *used, const char *string)
{
    if (!string)
        return 0;
    size_t offset = *used;
    *used += MIN(g_strlcpy(answer->text + offset, string, MAX_STRING_BYTES) + 1, MAX_STRING_BYTES);
    return offset;
}

static void add_names(WorkerAnswer *answer, ElfFile *elf, uint64_t address)
{
    g_autoptr(GArray) names = elf_file_names(elf, address);
    g_autoptr(GPtrArray) folded = elf_file_folded_functions(elf, address);
    for (guint i = 0; folded && i < MIN(folded->len, MAX_FOLDED_FUNCTIONS); i++)
        answer->folded[answer->folded_count++] = g_str_hash(folded->pdata[i]);

    size_t used = 1;
    g_autofree char *callee = elf_file_callee(elf, address + 1);
    answer->callee = add_string(answer, &used, callee);
    while (answer->name_count < MIN(names->len, MAX_ANSWER_NAMES) &&
           sizeof answer->text - used >= 2 * (size_t)MAX_STRING_BYTES) {
        const CodeName *name = &g_array_index(names, CodeName, names->len - 1 - answer->name_count);
        AnswerName *added = &answer->names[answer->name_count++];
        added->function = add_string(answer, &used, name->function);
        added->file = add_string(answer, &used, name->file);
        added->line = name->line;
    }
}

static void describe_wanted(WorkerAnswer *answer, const ElfFile *elf)
{
    g_autofree char *build_id = NULL;
    const char *link = answer->wants == WANTS_DEBUG_FILE ? elf_file_debug_link(elf)
                                                         : elf_file_shared_link(elf, &build_id);
    g_strlcpy(answer->debug_link, link ?: "", sizeof answer->debug_link);
    if (build_id)
        g_strlcpy(answer->build_id, build_id, sizeof answer->build_id);
}

static bool describe(ParsedFiles *files, const WorkerRequest *request, int fd, WorkerAnswer *answer,
                     GError **error)
{
    bool is_offered = request->offer == OFFER_FILE && fd >= 0;
    ParsedFile *file = is_offered ? parsed_files_add(files, request, fd, error)
                                  : parsed_files_find(files, request->file_id);
    if (!file) {
        answer->wants = is_offered ? WANTS_NOTHING : WANTS_FILE;
        return !is_offered;
    }
    ElfFile *elf = file->elf;
    g_strlcpy(answer->build_id, elf_file_build_id(elf) ?: "", sizeof answer->build_id);
    bool rejected = file->wants &&
                    (request->offer == OFFER_CANDIDATE || request->offer == OFFER_NO_MORE) &&
                    !parsed_file_offer(file, fd, error);
    answer->wants = file->wants;
    if (file->wants) {
        describe_wanted(answer, elf);
        return !rejected;
    }

    answer->fingerprint = file->fingerprint;
    if (request->kind == REQUEST_FIND_SITES) {
        probe_sites_find(&((SitesAnswer *)answer)->sites, elf, request->search, request->pattern);
        return true;
    }
    answer->rule = elf_file_rule(elf, request->offset);
    answer->bias = elf_file_bias(elf, request->offset);
    add_names(answer, elf, request->offset + answer->bias);
    answer->dwarf_gap = elf_file_dwarf_gap(elf);
    return true;
}

/* `unconfined` is why the worker must not parse anything, or NULL. */
static bool serve(ParsedFiles *files, const GError *unconfined)
{
    WorkerRequest request;
    AUTO_FD int fd = -1;
    if (!message_receive(WORKER_SOCKET, &request, sizeof request, &fd))
        return false;
    if (request.kind == REQUEST_FORGET) {
        parsed_files_forget(files, request.file_id);
        return true;
    }

    size_t size = answer_size(&request);
    g_autofree WorkerAnswer *answer = g_malloc0(size);
    g_autoptr(GError) error = NULL;
    if (unconfined)
        g_snprintf(answer->problem, sizeof answer->problem, "the worker %s", unconfined->message);
    else if (request.kind == REQUEST_READ_CODE)
        answer->rule = generated_code_rule(fd, &request.code);
    else if (request.kind != REQUEST_GREET && !describe(files, &request, fd, answer, &error))
        g_strlcpy(answer->problem, error->message, sizeof answer->problem);
    /* A close may wait for a server, and that must count against this file, not the next. */
    fd_close(&fd);
    return send(WORKER_SOCKET, answer, size, MSG_NOSIGNAL) == (ssize_t)size;
}

int worker_main(void)
{
    prctl(PR_SET_NAME, "dial9d-worker");
    GError *unconfined = NULL;
    confine_worker(&unconfined);

    ParsedFiles files = {0};
    while (serve(&files, unconfined))
        continue;
    /* Exit handlers, a leak checker's for one, need system calls that the filter denies. */
    _exit(EXIT_SUCCESS);
}
