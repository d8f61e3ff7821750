#include "daemon/worker/parsed_files.h"

#include "daemon/stacks/runtimes/functions.h"

#include <malloc.h>
#include <unistd.h>

#define MAX_CACHE_BYTES (48 << 20)
#define QUESTIONS_PER_TIDYING 16

/* Within these limits, a first question takes well under the time that the daemon allows. */
static const DwarfLimits dwarf_limits = {
    .total_bytes = 512 << 20,
    .inflated_bytes = 32 << 20,
    .unit_bytes = 16 << 20,
};

/* The file's place, or else the one that has gone unused the longest. */
static ParsedFile *find_place(ParsedFiles *files, uint64_t id)
{
    ParsedFile *oldest = &files->places[0];
    for (ParsedFile *place = files->places; place < files->places + MAX_PARSED_FILES; place++) {
        if (place->id == id)
            return place;
        if (place->last_use < oldest->last_use)
            oldest = place;
    }
    return oldest;
}

static void vacate(ParsedFile *place)
{
    elf_file_free(place->elf);
    if (place->debug_status.st_size)
        close(place->debug_fd);
    *place = (ParsedFile){0};
}

void parsed_files_forget(ParsedFiles *files, uint64_t id)
{
    ParsedFile *place = find_place(files, id);
    if (place->id == id)
        vacate(place);
}

static bool is_over_budget(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd > MAX_CACHE_BYTES;
}

static void make_room(ParsedFiles *files)
{
    while (is_over_budget()) {
        ParsedFile *oldest = NULL;
        for (ParsedFile *place = files->places; place < files->places + MAX_PARSED_FILES; place++)
            if (place->elf && (!oldest || place->last_use < oldest->last_use))
                oldest = place;
        if (!oldest)
            return;
        vacate(oldest);
        malloc_trim(0);
    }
}

/* The kernel lets a debug file be overwritten while its program runs. */
static bool debug_file_has_changed(const ParsedFile *file)
{
    const struct stat *before = &file->debug_status;
    struct stat now;
    return before->st_size && (fstat(file->debug_fd, &now) != 0 || now.st_size != before->st_size ||
                               memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) != 0);
}

ParsedFile *parsed_files_get(ParsedFiles *files, const WorkerRequest *request, int fd,
                             GError **error)
{
    ParsedFile *place = find_place(files, request->file_id);
    if (place->id != request->file_id || ++place->questions % QUESTIONS_PER_TIDYING == 0) {
        make_room(files);
        if (place->elf)
            elf_file_release_pages(place->elf);
    }
    if (place->id != request->file_id || debug_file_has_changed(place)) {
        vacate(place);
        bool with_dwarf = request->offer != OFFER_NO_DWARF;
        place->elf = elf_file_open_limited(fd, with_dwarf ? dwarf_limits : (DwarfLimits){0}, error);
        if (!place->elf)
            return NULL;
        elf_file_know_runtimes(place->elf, &runtime_knowledge);
        place->id = request->file_id;
        place->wants_debug_file = elf_file_lacks_dwarf(place->elf);
    }
    place->last_use = ++files->uses;
    return place;
}

bool parsed_file_offer(ParsedFile *file, int *debug_fd, GError **error)
{
    struct stat status;
    if (fstat(*debug_fd, &status) != 0)
        return fail_errno(error, "cannot examine it");
    if (!elf_file_add_debug_file(file->elf, *debug_fd, error))
        return false;
    file->wants_debug_file = false;
    file->debug_status = status;
    file->debug_fd = g_steal_fd(debug_fd);
    return true;
}
