#include "daemon/sources/uprobes/uprobe_attacher.h"

#include "daemon/kernel/perf_event.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32

/* A job goes to the thread once to be attached, and again to be taken out and freed. */
struct AttachJob {
    pid_t thread;
    int file_fd;
    GArray *uprobes;
    GHashTable *programs; /* its own descriptors, by the caller's, which may be closed by then */
    GArray *links;
    int size; /* the length of `uprobes`, which is freed before the job is */
    int result;
    int is_done;     /* atomic */
    int is_unwanted; /* atomic */
};

/*
 * By offset, since libbpf would parse the file. The event must not be inherited: the kernel would
 * look for its path in the memory of a target that forks, and fail the fork.
 */
static int attach_one(const AttachJob *job, uint32_t type, const Uprobe *uprobe)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", job->file_fd);
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = type,
        .config = uprobe->semaphore << SEMAPHORE_SHIFT,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = uprobe->offset,
    };
    AUTO_FD int event = perf_event_open(&attributes, job->thread, -1);
    void *program = g_hash_table_lookup(job->programs, GINT_TO_POINTER(uprobe->program_fd));
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = uprobe->cookie);
    return event < 0 ? -1
                     : bpf_link_create(GPOINTER_TO_INT(program), event, BPF_PERF_EVENT, &options);
}

static int attach(AttachJob *job)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents(UPROBE_TYPE_PATH, &type, NULL, NULL))
        return ENOSYS;
    for (guint i = 0; i < job->uprobes->len && !g_atomic_int_get(&job->is_unwanted); i++) {
        int link = attach_one(job, g_ascii_strtoull(type, NULL, 10),
                              &g_array_index(job->uprobes, Uprobe, i));
        if (link < 0)
            return errno;
        g_array_append_val(job->links, link);
    }
    return 0;
}

/* One thread. It lasts as long as the daemon, whose exit takes out whatever is left. */
static GThreadPool *pool;
static int backlog; /* atomic */

/* One probe at a time, so that no attach waits for all of them. */
static void take_out_next(AttachJob *job)
{
    GArray *links = job->links;
    if (!links->len) {
        g_atomic_int_add(&backlog, -job->size);
        g_array_unref(links);
        g_free(job);
        return;
    }
    close(g_array_index(links, int, links->len - 1));
    g_array_set_size(links, links->len - 1);
    g_thread_pool_push(pool, job, NULL);
}

static void work(void *data, G_GNUC_UNUSED void *context)
{
    AttachJob *job = data;
    if (attach_job_is_done(job)) {
        take_out_next(job);
        return;
    }
    job->result = attach(job);
    fd_close(&job->file_fd);
    g_hash_table_unref(job->programs);
    g_array_unref(job->uprobes);
    g_atomic_int_set(&job->is_done, true);
}

static int attaching_first(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return attach_job_is_done(a) - attach_job_is_done(b);
}

static void hand_over(AttachJob *job)
{
    if (!pool) {
        pool = g_thread_pool_new(work, NULL, 1, true, NULL);
        g_thread_pool_set_sort_function(pool, attaching_first, NULL);
    }
    g_thread_pool_push(pool, job, NULL);
}

static void close_program(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

AttachJob *attach_job_start(pid_t thread, int file_fd, GArray *uprobes)
{
    AttachJob *job = g_new(AttachJob, 1);
    *job = (AttachJob){
        .thread = thread,
        .file_fd = file_fd,
        .uprobes = uprobes,
        .size = (int)uprobes->len,
        .programs = g_hash_table_new_full(NULL, NULL, NULL, close_program),
        .links = g_array_new(false, false, sizeof(int)),
    };
    for (guint i = 0; i < uprobes->len; i++) {
        int fd = g_array_index(uprobes, Uprobe, i).program_fd;
        if (!g_hash_table_contains(job->programs, GINT_TO_POINTER(fd)))
            g_hash_table_insert(job->programs, GINT_TO_POINTER(fd),
                                GINT_TO_POINTER(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
    }
    hand_over(job);
    return job;
}

void attach_job_free(AttachJob *job)
{
    if (!job)
        return;
    g_atomic_int_set(&job->is_unwanted, true);
    g_atomic_int_add(&backlog, job->size);
    hand_over(job);
}

unsigned attach_jobs_backlog(void)
{
    return g_atomic_int_get(&backlog);
}

bool attach_job_is_done(const AttachJob *job)
{
    return g_atomic_int_get(&job->is_done);
}

int attach_job_result(const AttachJob *job)
{
    return job->result;
}
