/*
 * Usage: fleet_load URL SESSION_DIRECTORY DIGESTS FIRST_HOST HOSTS MINUTES
 * Plays the shippers of many hosts, each of which inserts one digest a minute, as fast as the
 * server takes them. The digests are real ones, moved in time and with their sums varied.
 */
#include "cli/ship/destination.h"
#include "cli/ship/key.h"
#include "lib/base/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define MINUTE_NS (60 * NS_PER_S)
#define SERVICES 20
#define MAX_RETRIES 100

typedef struct Load {
    const char *directory;
    unsigned digests;
    unsigned minutes;
    uint64_t end_wall_ns;
    uint64_t running_ns;
    uint64_t retries;
} Load;

static uint64_t vary(uint64_t amount)
{
    return (uint64_t)((double)amount * g_random_double_range(0.5, 1.5) + 0.5);
}

static void move_stalls(const StallList *list, uint64_t shift_ns)
{
    for (guint i = 0; i < list->stalls->len; i++) {
        Stall *whole = &g_array_index(list->stalls, Stall, i);
        Interval *stall = &whole->interval;
        uint64_t length_ns = vary(interval_length_ns(stall));
        stall->start_ns = stall->entered_ns += shift_ns;
        whole->end_ns = stall->end_ns = stall->entered_ns + length_ns;
    }
}

static void vary_sums(Load *load, const Digest *digest)
{
    for (guint i = 0; i < digest->threads->len; i++) {
        DigestThread *row = digest->threads->pdata[i];
        for (ThreadState state = 0; state < THREAD_EXITED; state++)
            row->state_ns[state] = vary(row->state_ns[state]);
        for (unsigned bucket = 0; bucket < DIGEST_DELAY_BUCKETS; bucket++)
            row->delays[bucket] = vary(row->delays[bucket]);
        load->running_ns += row->state_ns[THREAD_RUNNING];
    }
    for (guint i = 0; i < digest->totals->len; i++) {
        DigestTotal *total = digest->totals->pdata[i];
        total->amount_ns = vary(total->amount_ns);
        total->count = vary(total->count);
    }
}

static void replace(char **text, char *other)
{
    g_free(*text);
    *text = other;
}

static ShipFile *make_file(Load *load, unsigned host, unsigned minute)
{
    g_autoptr(GError) error = NULL;
    uint64_t number = 1 + g_random_int() % load->digests;
    ShipFile *file = ship_file_read_numbered(SHIP_DIGEST, load->directory, number, NULL, &error);
    if (!file)
        g_error("%s", error->message);

    Digest *digest = file->digest;
    uint64_t shift_ns = (host + minute) * MINUTE_NS + g_random_int();
    file->start_ns = digest->start_ns += shift_ns;
    file->end_ns = digest->end_ns = digest->start_ns + MINUTE_NS;
    move_stalls(&digest->finished_stalls, shift_ns);
    move_stalls(&digest->unfinished_stalls, shift_ns);
    vary_sums(load, digest);

    uint64_t wall_ns =
        load->end_wall_ns - (load->minutes - minute) * MINUTE_NS + host % 60 * NS_PER_S;
    g_autofree char *name = g_strdup_printf("service-%u-%u.d9", host % SERVICES, minute + 1);
    file->wall_offset_ns = (int64_t)(wall_ns - file->start_ns);
    replace(&file->host, g_strdup_printf("host-%u", host));
    replace(&file->boot_id, g_compute_checksum_for_string(G_CHECKSUM_MD5, file->host, -1));
    replace(&file->session, g_strdup_printf("service-%u", host % SERVICES));
    replace(&file->key, trace_key(&(KeyParts){(int64_t)wall_ns, file->session, file->host,
                                              file->boot_id, name}));
    return file;
}

static void deliver(Load *load, const Destination *destination, ShipFile *file)
{
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_ptr_array_add(batch, file);
    for (unsigned tries = 0;; tries++, load->retries++) {
        g_autoptr(GError) error = NULL;
        if (destination->deliver(destination->context, batch, &error))
            return;
        if (tries == MAX_RETRIES)
            g_error("%s", error->message);
        g_usleep(G_USEC_PER_SEC);
    }
}

static unsigned count_of(const char *text)
{
    return (unsigned)g_ascii_strtoull(text, NULL, 10);
}

int main(int argc, char **argv)
{
    g_assert(argc == 7);
    ShipSettings settings = {.clickhouse = argv[1]};
    unsigned first_host = count_of(argv[4]), hosts = count_of(argv[5]);
    Load load = {argv[2], count_of(argv[3]), count_of(argv[6]), clock_ns(CLOCK_REALTIME)};
    g_autofree Destination *destinations = g_new0(Destination, hosts);
    g_autoptr(GError) error = NULL;
    for (unsigned i = 0; i < hosts; i++) {
        if (!clickhouse_destination_open(&destinations[i], &settings, &error))
            g_error("%s", error->message);
    }
    for (unsigned minute = 0; minute < load.minutes; minute++) {
        for (unsigned i = 0; i < hosts; i++) {
            g_autoptr(ShipFile) file = make_file(&load, first_host + i, minute);
            deliver(&load, &destinations[i], file);
        }
    }
    printf("%" PRIu64 " %" PRIu64 "\n", load.running_ns, load.retries);
    return 0;
}
