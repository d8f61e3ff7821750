/*
 * What a path through some code has done to the registers and the stack, in terms of the registers
 * as they were where the path began. A store through any other pointer is taken to miss the words
 * that matter: the return address and the saved registers.
 */
#pragma once

#include "lib/arch/arch.h"
#include "lib/arch/x86_64/decoder.h"

#define MAX_STORED_WORDS 20
#define GENERAL_REGISTERS REGISTER_IP

/* A base from here on is a value of sp that cannot be worked out, as after an alignment. */
#define BASE_UNKNOWN REGISTER_COUNT

/* With no load: base + offset. With one: the word there, plus addend. With two: the word at that.
 */
typedef struct Value {
    uint32_t base;
    uint32_t loads;
    int32_t offset;
    int32_t addend;
} Value;

typedef struct StoredWord {
    Value address;
    Value value;
} StoredWord;

typedef struct FrameState {
    Value registers[GENERAL_REGISTERS];
    StoredWord words[MAX_STORED_WORDS];
    /* sp is `sum` if the path has added a variable to it, as code does that aligned it by one. */
    Value sum;
    Value terms[2];
    uint8_t word_count;
    bool has_called;
    uint16_t call_phases; /* a bit for sp's offset modulo 16 at each call */
} FrameState;

#define UNKNOWN_VALUE ((Value){BASE_UNKNOWN})

bool value_equal(Value a, Value b); /* false if either is unknown */
Value value_plus(Value value, int64_t amount);

/* Whether two values differ only by a constant, which is then `a - b`. */
bool value_distance(Value a, Value b, int64_t *distance);

/* Where a value was loaded from. Unknown unless it is just that word. */
Value value_address(Value value);

FrameState frame_state_at_start(void);
Value frame_state_load(const FrameState *state, Value address);

/* A call leaves every register as it was, unless it `clobbers` those that the ABI lets it. */
void frame_state_execute(FrameState *state, const Decoded *decoded, bool clobbers);

/* Keeps only what also holds for `other`, which has reached `address` too. True if that is less. */
bool frame_state_merge(FrameState *state, const FrameState *other, uint64_t address);
