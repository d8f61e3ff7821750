/*
 * What the daemon and its worker say to each other, a packet each, over a SOCK_SEQPACKET pair.
 * Both run the same executable, so the layout needs no version.
 */
#pragma once

#include "lib/arch/unwind_rule.h"
#include "lib/symbols/probe_sites.h"

#include <sys/socket.h>

/* The worker's end of the pair. */
#define WORKER_SOCKET 0

#define MAX_ANSWER_NAMES 64
#define MAX_FOLDED_FUNCTIONS 256

typedef enum RequestKind {
    REQUEST_GREET,      /* the answer has a `problem` if the worker could not confine itself */
    REQUEST_DESCRIBE,   /* the rule and the names at an offset */
    REQUEST_FORGET,     /* has no answer */
    REQUEST_FIND_SITES, /* like REQUEST_DESCRIBE, but has a SitesAnswer */
    REQUEST_READ_CODE,  /* comes with a process's memory; the answer has only a rule */
} RequestKind;

typedef enum DebugFileKind {
    DEBUG_FILE_SEPARATE,
    DEBUG_FILE_SHARED, /* what dwz has split off from several files */
    DEBUG_FILE_KINDS,
} DebugFileKind;

/* The worker can open nothing and may drop any file, so it answers with what it wants first. */
typedef enum WantedFile {
    WANTS_NOTHING,
    WANTS_FILE,
    WANTS_DEBUG_FILE, /* plus a DebugFileKind, until the daemon has no more candidates */
    WANTS_LIMIT = WANTS_DEBUG_FILE + DEBUG_FILE_KINDS,
} WantedFile;

/* What the descriptor that comes with a request is. */
typedef enum FileOffer {
    OFFER_NOTHING,
    OFFER_FILE, /* the worker parses it afresh */
    OFFER_CANDIDATE,
    OFFER_NO_MORE,
} FileOffer;

typedef struct CodeRequest {
    uint64_t address;
    uint64_t mapping_start;
    uint64_t mapping_end;
    bool is_return;
} CodeRequest;

typedef struct WorkerRequest {
    uint32_t kind;
    uint16_t offer;
    uint16_t without_dwarf;
    uint64_t file_id; /* never used again for another file */
    uint64_t offset;
    uint32_t search; /* a SiteSearch */
    char pattern[MAX_PATTERN_BYTES];
    CodeRequest code;
} WorkerRequest;

/* The strings are offsets into WorkerAnswer.text. */
typedef struct AnswerName {
    uint16_t function;
    uint16_t file;
    uint32_t line;
} AnswerName;

/* A string that is absent is empty. */
typedef struct WorkerAnswer {
    char problem[256]; /* why the file cannot be read, or why the candidate is of no use */
    char build_id[132];
    char debug_link[256];
    uint8_t wants; /* a WantedFile, instead of all that follows */

    uint8_t dwarf_gap; /* a DwarfGap */
    uint8_t name_count;
    uint64_t fingerprint; /* of the contents; never 0 */
    uint64_t bias;
    UnwindRule rule;
    AnswerName
        names[MAX_ANSWER_NAMES]; /* outermost first, so it is inlined calls that do not fit */
    uint16_t callee;             /* in `text`: what a call that ends at the offset calls */
    uint16_t folded_count;
    uint32_t folded[MAX_FOLDED_FUNCTIONS]; /* g_str_hash() of each function that has this code */
    char text[12 << 10];
} WorkerAnswer;

typedef struct SitesAnswer {
    WorkerAnswer head; /* with no rule and no names */
    ProbeSites sites;
} SitesAnswer;

static inline size_t answer_size(const WorkerRequest *request)
{
    return request->kind == REQUEST_FIND_SITES ? sizeof(SitesAnswer) : sizeof(WorkerAnswer);
}

/* A file may have taken the worker over, so no part of an answer is used before this holds. */
bool worker_answer_is_valid(const WorkerAnswer *answer);

/* Sends one packet, with a descriptor unless `fd` is -1. It never waits. */
bool message_send(int socket, const void *bytes, size_t size, int fd);

/* Waits for one packet of that size, and sets `fd` if a descriptor comes with it. */
bool message_receive(int socket, void *bytes, size_t size, int *fd);
