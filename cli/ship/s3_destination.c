/* Uploads each file as one object. Its key is always the same, so a repeat only replaces it. */
#include "cli/ship/destination.h"
#include "cli/ship/s3.h"
#include "lib/base/clock.h"

typedef struct Uploader {
    S3 *s3;
    uint64_t max_bytes_per_second;
    uint64_t next_start_ns;
} Uploader;

static void uploader_free(void *context)
{
    Uploader *uploader = context;
    s3_free(uploader->s3);
    g_free(uploader);
}

/* libcurl paces each upload by itself, and so would let a run of small ones through. */
static void wait_for_turn(Uploader *uploader, size_t size)
{
    uint64_t now_ns = monotonic_ns();
    if (uploader->next_start_ns > now_ns)
        g_usleep((uploader->next_start_ns - now_ns) / NS_PER_US);
    if (uploader->max_bytes_per_second)
        uploader->next_start_ns =
            monotonic_ns() + (unsigned __int128)size * NS_PER_S / uploader->max_bytes_per_second;
}

static bool upload(void *context, const GPtrArray *parcels, GError **error)
{
    Uploader *uploader = context;
    const Parcel *parcel = parcels->pdata[0];
    g_autoptr(GMappedFile) file = g_mapped_file_new(parcel->path, false, error);
    if (!file)
        return false;
    size_t size = g_mapped_file_get_length(file);
    wait_for_turn(uploader, size);
    if (s3_put(uploader->s3, parcel->key, g_mapped_file_get_contents(file), size, error))
        return true;
    uploader->next_start_ns = 0;
    return false;
}

static bool check(void *context, GError **error)
{
    return s3_check(((Uploader *)context)->s3, error);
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
    Uploader uploader = {s3_open(&options, error), settings->max_bytes_per_second};
    if (!uploader.s3)
        return false;
    *destination = (Destination){
        .name = "s3",
        .address = g_strdup(s3_address(uploader.s3)),
        .takes = {[PARCEL_SNAPSHOT] = true, [PARCEL_SEGMENT] = settings->all_segments},
        .max_batch = 1,
        .context = g_memdup2(&uploader, sizeof(uploader)),
        .deliver = upload,
        .check = check,
        .free_context = uploader_free,
    };
    return true;
}
