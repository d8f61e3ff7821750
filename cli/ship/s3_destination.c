/* Uploads each file as one object. Its key is always the same, so a repeat only replaces it. */
#include "cli/net/s3.h"
#include "cli/ship/destination.h"
#include "lib/base/clock.h"

typedef struct S3Destination {
    S3 *s3;
    uint64_t max_bytes_per_second;
    uint64_t next_start_ns;
} S3Destination;

static void bucket_free(void *context)
{
    S3Destination *bucket = context;
    s3_free(bucket->s3);
    g_free(bucket);
}

/* libcurl paces each upload by itself, and so would let a run of small ones through. */
static void wait_for_turn(S3Destination *bucket, size_t size)
{
    uint64_t now_ns = monotonic_ns();
    if (bucket->next_start_ns > now_ns)
        g_usleep((bucket->next_start_ns - now_ns) / NS_PER_US);
    if (bucket->max_bytes_per_second)
        bucket->next_start_ns =
            monotonic_ns() + (unsigned __int128)size * NS_PER_S / bucket->max_bytes_per_second;
}

static bool upload(void *context, const GPtrArray *files, GError **error)
{
    S3Destination *bucket = context;
    const ShipFile *file = files->pdata[0];
    g_autoptr(GMappedFile) mapping = g_mapped_file_new(file->path, false, error);
    if (!mapping)
        return false;
    size_t size = g_mapped_file_get_length(mapping);
    wait_for_turn(bucket, size);
    if (s3_put(bucket->s3, file->key, g_mapped_file_get_contents(mapping), size, error))
        return true;
    bucket->next_start_ns = 0;
    return false;
}

static bool check(void *context, GError **error)
{
    return s3_check(((S3Destination *)context)->s3, error);
}

bool s3_destination_open(Destination *destination, const ShipSettings *settings, GError **error)
{
    if (!settings->s3)
        return true;
    S3Options options = {
        .url = settings->s3,
        .endpoint = settings->s3_endpoint,
        .region = settings->s3_region,
        .ca_file = settings->ca_file,
        .uses_instance_role = settings->instance_role,
        .max_bytes_per_second = settings->max_bytes_per_second,
    };
    S3Destination bucket = {s3_open(&options, error), settings->max_bytes_per_second};
    if (!bucket.s3)
        return false;
    *destination = (Destination){
        .name = "s3",
        .address = g_strdup(s3_address(bucket.s3)),
        .takes = {[SHIP_SNAPSHOT] = true, [SHIP_SEGMENT] = settings->all_segments},
        .max_batch = 1,
        .context = g_memdup2(&bucket, sizeof(bucket)),
        .deliver = upload,
        .check = check,
        .free_context = bucket_free,
    };
    return true;
}
