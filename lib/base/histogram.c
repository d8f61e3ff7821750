#include "lib/base/histogram.h"

#include <glib.h>

uint64_t histogram_bucket_top(unsigned bucket, unsigned step_bits)
{
    uint64_t shift = MAX(bucket >> step_bits, 1) - 1;
    return ((bucket - (shift << step_bits) + 1) << shift) - 1;
}

uint64_t histogram_bucket_middle(unsigned bucket, unsigned step_bits)
{
    uint64_t top = histogram_bucket_top(bucket, step_bits);
    return bucket ? top - (top - histogram_bucket_top(bucket - 1, step_bits)) / 2 : top;
}

uint64_t histogram_quantile(const Histogram *histogram, unsigned thousandths)
{
    uint64_t rank = ((unsigned __int128)histogram->count * thousandths + 999) / 1000;
    unsigned bucket = 0;
    for (uint64_t seen = histogram->buckets[0];
         seen < rank && bucket + 1 < G_N_ELEMENTS(histogram->buckets);)
        seen += histogram->buckets[++bucket];
    return MIN(histogram_bucket_top(bucket, HISTOGRAM_STEP_BITS), histogram->largest);
}
