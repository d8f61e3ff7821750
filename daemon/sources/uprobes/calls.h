/*
 * Pairs the entries of functions with their exits. Both see the same sp and the same return
 * address, so recursion needs no stack, and a call that longjmp() or an exception has ended is
 * merely replaced by the next one in its place.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Calls Calls;

typedef struct Call {
    uint64_t function; /* tells apart processes as well */
    uint64_t sp;
    uint64_t return_address;
    uint64_t time_ns;
    uint64_t argument;
    uint32_t tid;
    int64_t handovers; /* jumps to other functions, less arrivals in them */
} Call;

Calls *calls_new(void);
void calls_free(Calls *calls);

/* Returns how many earlier calls this shows, or forces, to go without an end. */
unsigned calls_enter(Calls *calls, const Call *entry);

/*
 * A function that the call jumps to may also be called from the very same place. An arrival there
 * with no jump before it shows that the call is long over: then this drops it, and returns 1.
 */
unsigned calls_hand_over(Calls *calls, const Call *passing);

/* Takes out the entry that belongs to an exit. False if there is none. */
bool calls_leave(Calls *calls, const Call *leaving, Call *entry);
