/* The worker's cache of parsed files, which keeps its memory small. */
#pragma once

#include "daemon/worker/messages.h"
#include "lib/symbols/elf_file.h"

#define MAX_PARSED_FILES 64

typedef struct ParsedFile {
    uint64_t id;
    uint64_t last_use; /* 0 if the place is free */
    unsigned questions;
    ElfFile *elf;
    uint64_t fingerprint;
    WantedFile wants;
} ParsedFile;

/* Start with all zero. */
typedef struct ParsedFiles {
    ParsedFile places[MAX_PARSED_FILES];
    uint64_t uses;
} ParsedFiles;

/* NULL if the file is not at hand. Other files may be dropped. */
ParsedFile *parsed_files_find(ParsedFiles *files, uint64_t id);
ParsedFile *parsed_files_add(ParsedFiles *files, const WorkerRequest *request, int fd,
                             GError **error);
void parsed_files_forget(ParsedFiles *files, uint64_t id);

/* Gives it the debug file that it wants, or -1 for none. Fails if that is not the right one. */
bool parsed_file_offer(ParsedFile *file, int fd, GError **error);
