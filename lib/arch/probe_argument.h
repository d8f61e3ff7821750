/* Where a USDT probe has an argument. The worker reads this from a note, and BPF follows it. */
#pragma once

#include <linux/types.h>

#define MAX_PROBE_ARGUMENTS 12

/* Where a register's number is expected: a value of 0. */
#define NO_REGISTER 0xff

/* `base + (index << scale) + offset`, or what is at that address. */
struct probe_argument {
    __s64 offset;
    __u8 base;
    __u8 index;
    __u8 scale;
    __u8 load;
    __u8 size; /* in bytes; 0 if it is in a place that cannot be read */
    __u8 is_signed;
    __u8 is_float;
    __u8 padding;
};

struct probe_arguments {
    __u64 count;
    struct probe_argument each[MAX_PROBE_ARGUMENTS];
};
