#include "daemon/sources/uprobes/uprobe_attacher.h"

#include "daemon/kernel/perf_event.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32

/* It goes to the thread to be planted, and again to be taken out and freed. */
struct Planting {
    pid_t thread;
    int file_fd;
    GArray *uprobes;
    GHashTable *programs; /* its own descriptors, by the caller's, which may be closed by then */
    GArray *links;
    int size; /* of `uprobes`, which goes before it does */
    int result;
    int is_done;     /* atomic */
    int is_unwanted; /* atomic */
};

/*
 * By offset, since libbpf would parse the file. The event must not be inherited: the kernel would
 * look for its path in the memory of a target that forks, and fail the fork.
 */
static int plant_one(const Planting *planting, uint32_t type, const Uprobe *uprobe)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", planting->file_fd);
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = type,
        .config = uprobe->semaphore << SEMAPHORE_SHIFT,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = uprobe->offset,
    };
    AUTO_FD int event = perf_event_open(&attributes, planting->thread, -1);
    void *program = g_hash_table_lookup(planting->programs, GINT_TO_POINTER(uprobe->program_fd));
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = uprobe->cookie);
    return event < 0 ? -1
                     : bpf_link_create(GPOINTER_TO_INT(program), event, BPF_PERF_EVENT, &options);
}

static int plant(Planting *planting)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents(UPROBE_TYPE_PATH, &type, NULL, NULL))
        return ENOSYS;
    for (guint i = 0; i < planting->uprobes->len && !g_atomic_int_get(&planting->is_unwanted);
         i++) {
        int link = plant_one(planting, g_ascii_strtoull(type, NULL, 10),
                             &g_array_index(planting->uprobes, Uprobe, i));
        if (link < 0)
            return errno;
        g_array_append_val(planting->links, link);
    }
    return 0;
}

/* One thread. It lasts as long as the daemon, whose exit takes out whatever is left. */
static GThreadPool *pool;
static int backlog; /* atomic */

/* One probe at a time, so that no planting waits for all of them. */
static void take_out_next(Planting *planting)
{
    GArray *links = planting->links;
    if (!links->len) {
        g_atomic_int_add(&backlog, -planting->size);
        g_array_unref(links);
        g_free(planting);
        return;
    }
    close(g_array_index(links, int, links->len - 1));
    g_array_set_size(links, links->len - 1);
    g_thread_pool_push(pool, planting, NULL);
}

static void work(void *job, G_GNUC_UNUSED void *context)
{
    Planting *planting = job;
    if (planting_is_done(planting)) {
        take_out_next(planting);
        return;
    }
    planting->result = plant(planting);
    fd_close(&planting->file_fd);
    g_hash_table_unref(planting->programs);
    g_array_unref(planting->uprobes);
    g_atomic_int_set(&planting->is_done, true);
}

static int unplanted_first(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return planting_is_done(a) - planting_is_done(b);
}

static void hand_over(Planting *planting)
{
    if (!pool) {
        pool = g_thread_pool_new(work, NULL, 1, true, NULL);
        g_thread_pool_set_sort_function(pool, unplanted_first, NULL);
    }
    g_thread_pool_push(pool, planting, NULL);
}

static void close_program(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

Planting *planting_start(pid_t thread, int file_fd, GArray *uprobes)
{
    Planting *planting = g_new(Planting, 1);
    *planting = (Planting){
        .thread = thread,
        .file_fd = file_fd,
        .uprobes = uprobes,
        .size = (int)uprobes->len,
        .programs = g_hash_table_new_full(NULL, NULL, NULL, close_program),
        .links = g_array_new(false, false, sizeof(int)),
    };
    for (guint i = 0; i < uprobes->len; i++) {
        int fd = g_array_index(uprobes, Uprobe, i).program_fd;
        if (!g_hash_table_contains(planting->programs, GINT_TO_POINTER(fd)))
            g_hash_table_insert(planting->programs, GINT_TO_POINTER(fd),
                                GINT_TO_POINTER(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
    }
    hand_over(planting);
    return planting;
}

void planting_free(Planting *planting)
{
    if (!planting)
        return;
    g_atomic_int_set(&planting->is_unwanted, true);
    g_atomic_int_add(&backlog, planting->size);
    hand_over(planting);
}

unsigned planter_backlog(void)
{
    return g_atomic_int_get(&backlog);
}

bool planting_is_done(const Planting *planting)
{
    return g_atomic_int_get(&planting->is_done);
}

int planting_result(const Planting *planting)
{
    return planting->result;
}
