/* Walks a copy of a user stack, and reports which words of it the walk depended on. */
#pragma once

#include "lib/arch/arch.h"
#include "lib/arch/unwind_rule.h"
#include "lib/events/model.h"

/* A readable stretch of the target's memory. */
typedef struct StackChunk {
    uint64_t address;
    size_t size;
    const uint8_t *bytes;
} StackChunk;

typedef struct StackCopy {
    uint64_t time_ns;
    uint64_t registers[REGISTER_COUNT]; /* by DWARF number */
    bool in_system_call;                /* the ip follows a system call instruction */
    uint64_t limit;                     /* where the copy was cut off for size, or 0 */
    const StackChunk *chunks;           /* absent pages are left out */
    size_t chunk_count;
} StackCopy;

/* Returns false if the word is not in the copy. */
bool stack_copy_read(const StackCopy *copy, uint64_t address, uint64_t *word);

/* In StackSlot.offset, these stand for the two registers that BPF can compare. */
#define SLOT_LIVE_FRAME_POINTER (INT32_MAX - 1)
#define SLOT_LIVE_LINK INT32_MAX

/* A word that decided the walk. */
typedef struct StackSlot {
    int32_t offset; /* from sp */
    bool relative;  /* it holds a stack address, so `value` is the word minus sp */
    uint64_t value; /* otherwise the word's bits within CODE_ADDRESS_MASK */
} StackSlot;

static inline bool slot_is_register(const StackSlot *slot)
{
    return slot->offset >= SLOT_LIVE_FRAME_POINTER;
}

/* Sets the value that `slot` has in a copy. Returns false if its word is not in the copy. */
bool stack_copy_fill_slot(const StackCopy *copy, StackSlot *slot);

#define UNWIND_MAX_FRAMES 1024
#define UNWIND_MAX_SLOTS (2 * UNWIND_MAX_FRAMES + 2)

typedef struct Unwound {
    const TraceStack *stack; /* a new reference */
    /*
     * Any stack of this address space with the same ip and the same values in `slots` unwinds to
     * `stack`. False if the walk depended on anything else, such as an absent page.
     */
    bool repeatable;
    size_t slot_count;
    StackSlot slots[UNWIND_MAX_SLOTS]; /* in the order in which they came to matter */
} Unwound;

/* What is known of the code at one address. */
typedef struct CodeSite {
    const TraceFrame *const *frames; /* innermost first; all but the last are inlined */
    size_t frame_count;
    bool unreadable;   /* its file could not be read, so it has no rule */
    bool provisional;  /* the file will be tried again */
    bool is_generated; /* no file holds it, so its rule comes from CodeMap.read_rule */
    UnwindRule rule;
} CodeSite;

/* The code of the process whose stack is walked. */
typedef struct CodeMap {
    /* Returns false if the answer has to be waited for. Sets `site` to NULL where no code is. */
    bool (*find)(void *context, uint64_t address, const CodeSite **site);
    bool (*contains)(void *context, uint64_t address);
    void *context;
    /* The rule for generated code at an exact address. NULL if it has to be waited for. */
    const UnwindRule *(*read_rule)(void *context, uint64_t address, bool is_return);
} CodeMap;

/* Returns false, with nothing in `unwound` to release, if an answer has to be waited for. */
bool unwind_stack(const CodeMap *code, const StackCopy *copy, Unwound *unwound);
