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

static void add_names(WorkerAnswer *answer, const GArray *names)
{
    size_t used = 1;
    while (answer->name_count < MIN(names->len, MAX_ANSWER_NAMES) &&
           sizeof answer->text - used >= 2 * (size_t)MAX_STRING_BYTES) {
        const CodeName *name = &g_array_index(names, CodeName, names->len - 1 - answer->name_count);
        AnswerName *added = &answer->names[answer->name_count++];
        added->function = add_string(answer, &used, name->function);
        added->file = add_string(answer, &used, name->file);
        added->line = name->line;
    }
}

static bool describe(ParsedFiles *files, const WorkerRequest *request, RequestFiles *descriptors,
                     WorkerAnswer *answer, GError **error)
{
    ParsedFile *file = parsed_files_get(files, request, descriptors->file, error);
    if (!file)
        return false;
    ElfFile *elf = file->elf;
    g_strlcpy(answer->build_id, elf_file_build_id(elf) ?: "", sizeof answer->build_id);
    if (request->offer == OFFER_NO_MORE || request->offer == OFFER_NO_DWARF)
        file->wants_debug_file = false;
    bool rejected = file->wants_debug_file && request->offer == OFFER_CANDIDATE &&
                    !parsed_file_offer(file, &descriptors->candidate, error);
    if (file->wants_debug_file) {
        answer->wants_debug_file = true;
        g_strlcpy(answer->debug_link, elf_file_debug_link(elf) ?: "", sizeof answer->debug_link);
        return !rejected;
    }

    if (request->kind == REQUEST_FIND_SITES) {
        probe_sites_find(&((SitesAnswer *)answer)->sites, elf, request->search, request->pattern);
        return true;
    }
    answer->rule = elf_file_rule(elf, request->offset);
    answer->bias = elf_file_bias(elf, request->offset);
    g_autoptr(GArray) names = elf_file_names(elf, request->offset + answer->bias);
    add_names(answer, names);
    answer->too_much_dwarf = elf_file_has_too_much_dwarf(elf);
    return true;
}

static bool receive(WorkerRequest *request, RequestFiles *descriptors)
{
    DescriptorSpace space;
    struct msghdr message = {
        .msg_iov = &(struct iovec){request, sizeof *request},
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = sizeof space,
    };
    if (TEMP_FAILURE_RETRY(recvmsg(WORKER_SOCKET, &message, 0)) != sizeof *request)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(descriptors, CMSG_DATA(&space.header), space.header.cmsg_len - CMSG_LEN(0));
    return true;
}

static void close_descriptors(RequestFiles *descriptors)
{
    fd_close(&descriptors->file);
    fd_close(&descriptors->candidate);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RequestFiles, close_descriptors)

/* `unconfined` is why the worker must not parse anything, or NULL. */
static bool serve(ParsedFiles *files, const GError *unconfined)
{
    WorkerRequest request;
    g_auto(RequestFiles) descriptors = {-1, -1};
    if (!receive(&request, &descriptors))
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
        answer->rule = generated_code_rule(descriptors.file, &request.code);
    else if (request.kind != REQUEST_GREET &&
             !describe(files, &request, &descriptors, answer, &error))
        g_strlcpy(answer->problem, error->message, sizeof answer->problem);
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
