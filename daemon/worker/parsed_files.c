#include "daemon/worker/parsed_files.h"

#include "daemon/stacks/runtimes/tables/functions.h"

#include <malloc.h>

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

ParsedFile *parsed_files_find(ParsedFiles *files, uint64_t id)
{
    ParsedFile *place = find_place(files, id);
    if (place->id == id && !place->wants && ++place->questions % QUESTIONS_PER_TIDYING == 0) {
        make_room(files);
        if (place->elf)
            elf_file_release_pages(place->elf);
    }
    if (place->id != id)
        return NULL;
    place->last_use = ++files->uses;
    return place;
}

static WantedFile shared_file_if_any(const ElfFile *elf)
{
    g_autofree char *build_id = NULL;
    return elf_file_shared_link(elf, &build_id) ? WANTS_DEBUG_FILE + DEBUG_FILE_SHARED
                                                : WANTS_NOTHING;
}

ParsedFile *parsed_files_add(ParsedFiles *files, const WorkerRequest *request, int fd,
                             GError **error)
{
    ParsedFile *place = find_place(files, request->file_id);
    vacate(place);
    make_room(files);
    ElfFile *elf =
        elf_file_open_limited(fd, request->without_dwarf ? (DwarfLimits){0} : dwarf_limits, error);
    if (!elf)
        return NULL;
    elf_file_know_runtimes(elf, &runtime_knowledge);
    *place = (ParsedFile){
        .id = request->file_id,
        .last_use = ++files->uses,
        .elf = elf,
        .fingerprint = elf_file_fingerprint(elf),
    };
    if (!request->without_dwarf)
        place->wants = elf_file_lacks_dwarf(elf) ? WANTS_DEBUG_FILE : shared_file_if_any(elf);
    return place;
}

bool parsed_file_offer(ParsedFile *file, int fd, GError **error)
{
    bool is_separate = file->wants == WANTS_DEBUG_FILE;
    if (fd >= 0 &&
        !(is_separate ? elf_file_add_debug_file : elf_file_add_shared_file)(file->elf, fd, error))
        return false;
    file->wants = is_separate ? shared_file_if_any(file->elf) : WANTS_NOTHING;
    return true;
}
