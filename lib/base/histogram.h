/* Percentiles of any number of values, in fixed memory, to within 1%. */
#pragma once

#include <stdint.h>

/* Each power of two is split into this many buckets, so that smaller values are exact. */
#define HISTOGRAM_STEP_BITS 7

typedef struct Histogram {
    uint64_t count;
    uint64_t largest;
    uint64_t buckets[(64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS];
} Histogram;

/* The bucket of a value, and the largest value in a bucket, at any fineness. */
static inline unsigned histogram_bucket(uint64_t value, unsigned step_bits)
{
    unsigned shift = 63 - __builtin_clzll(value | 1U << step_bits) - step_bits;
    return (shift << step_bits) + (unsigned)(value >> shift);
}

uint64_t histogram_bucket_top(unsigned bucket, unsigned step_bits);
uint64_t histogram_bucket_middle(unsigned bucket, unsigned step_bits);

static inline void histogram_add_many(Histogram *histogram, uint64_t value, uint64_t count)
{
    histogram->buckets[histogram_bucket(value, HISTOGRAM_STEP_BITS)] += count;
    histogram->count += count;
    if (value > histogram->largest)
        histogram->largest = value;
}

static inline void histogram_add(Histogram *histogram, uint64_t value)
{
    histogram_add_many(histogram, value, 1);
}

/* A value that so many thousandths of all do not exceed. There must be at least one. */
uint64_t histogram_quantile(const Histogram *histogram, unsigned thousandths);
