/* Finds the instructions of an ELF file on which a source wants uprobes. */
#pragma once

#include "lib/arch/probe_argument.h"
#include "lib/config/pattern.h"
#include "lib/symbols/elf_file.h"

#define MAX_PROBE_SITES 1024

/* A pattern is a glob of demangled names, or of PROVIDER:NAME. */
typedef enum SiteSearch {
    SEARCH_ENTRIES, /* of functions */
    SEARCH_CALLS,   /* their entries and exits */
    SEARCH_USDT,
    SEARCH_TOKIO, /* takes no pattern: the calls that poll a task, and the entries that wake one */
} SiteSearch;

/* At an entry and at each exit, sp points at the call's return address. */
typedef enum SiteRole {
    SITE_ENTRY,
    SITE_RETURN,    /* the function's own, or that of one to which it jumps */
    SITE_TAIL_CALL, /* a jump that cannot be followed, so the result is not known yet */
    SITE_HANDOVER,  /* has no other role than its `handovers` */
    SITE_USDT,
    SITE_WAKE,
    SITE_ROLE_COUNT,
} SiteRole;

typedef struct ProbeSite {
    uint64_t offset;    /* in the file */
    uint64_t semaphore; /* the offset of the counter that enables a USDT probe, or 0 */
    uint16_t name;      /* in `text`. The sites of one function share it, and no others do. */
    uint16_t first_argument;
    uint8_t argument_count;
    uint8_t role;
    int8_t handovers; /* 1 for a jump to another function, and -1 for the arrival there */
} ProbeSite;

/* The result of a search. It crosses from the worker to the daemon, so it has no pointers. */
typedef struct ProbeSites {
    char refusal[512]; /* why something that matches cannot be probed, or empty */
    uint32_t count;
    uint32_t argument_count;
    uint32_t text_bytes;
    ProbeSite sites[MAX_PROBE_SITES];
    struct probe_argument arguments[MAX_PROBE_SITES];
    char text[60 << 10];
} ProbeSites;

void probe_sites_find(ProbeSites *sites, ElfFile *file, SiteSearch search, const char *pattern);

/* Whether every index is within its array, and every semaphore within the kernel's 32 bits. */
bool probe_sites_are_valid(const ProbeSites *sites);
