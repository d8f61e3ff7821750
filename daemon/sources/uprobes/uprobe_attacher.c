#include "daemon/sources/uprobes/uprobe_attacher.h"

#include "daemon/kernel/multi_uprobe.h"
#include "daemon/kernel/perf_event.h"
#include "daemon/worker/file_call.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32

/* Links that are closed side by side share their waits for RCU. */
#define CLOSING_THREADS 16

/* Counted: the caller, the attaching thread and each link that is being closed have a reference. */
struct AttachJob {
    pid_t thread;
    bool is_multi;
    int file_fd;
    struct stat status; /* of the file, when its sites were found */
    int lease_fd;       /* -1 if the filesystem has no leases */
    GArray *uprobes;
    GHashTable *programs; /* its own descriptors, by the caller's, which may be closed by then */
    GArray *links;
    int result;
    int is_done;     /* atomic */
    int is_unwanted; /* atomic */
    int holders; /* atomic: of the caller and the attaching thread, how many still use `links` */
};

typedef struct Closing {
    AttachJob *job;
    int link;
} Closing;

/* These last as long as the daemon. */
static GHashTable
    *attaching_pools; /* by device, so that a filesystem that hangs holds up no other */
static GThreadPool *closing_pool;
static int backlog; /* atomic */

/* Attaching */

static char *path_of(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

static int program_of(const AttachJob *job, const Uprobe *uprobe)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(job->programs, GINT_TO_POINTER(uprobe->program_fd)));
}

/*
 * By offset, since libbpf would parse the file. The event must not be inherited: the kernel would
 * look for its path in the memory of a target that forks, and fail the fork.
 */
static int attach_one(const AttachJob *job, uint32_t type, const Uprobe *uprobe)
{
    g_autofree char *path = path_of(job->file_fd);
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = type,
        .config = uprobe->semaphore << SEMAPHORE_SHIFT,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = uprobe->offset,
    };
    AUTO_FD int event = perf_event_open(&attributes, job->thread, -1);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = uprobe->cookie);
    return event < 0 ? -1
                     : bpf_link_create(program_of(job, uprobe), event, BPF_PERF_EVENT, &options);
}

/* They all have one program. */
static int attach_many(const AttachJob *job, const Uprobe *uprobes, size_t count)
{
    g_autofree char *path = path_of(job->file_fd);
    g_autofree uint64_t *offsets = g_new(uint64_t, count);
    g_autofree uint64_t *semaphores = g_new(uint64_t, count);
    g_autofree uint64_t *cookies = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        offsets[i] = uprobes[i].offset;
        semaphores[i] = uprobes[i].semaphore;
        cookies[i] = uprobes[i].cookie;
    }
    return multi_uprobe_attach(
        program_of(job, uprobes),
        &(MultiUprobe){path, offsets, semaphores, cookies, count, .pid = job->thread});
}

/* These refuse a lease, as if there were a writer, unless the server has delegated the file. */
static bool is_remote(int fd)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == NFS_SUPER_MAGIC || filesystem.f_type == CIFS_SUPER_MAGIC ||
            filesystem.f_type == SMB2_SUPER_MAGIC);
}

/* A lease belongs to an open file, and others share `file_fd`'s, so this opens its own. */
static int take_lease(AttachJob *job)
{
    g_autofree char *path = path_of(job->file_fd);

    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fcntl(fd, F_SETSIG, LEASE_SIGNAL) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return fd >= 0 && errno == EAGAIN && !is_remote(fd) ? ETXTBSY : 0;
    job->lease_fd = g_steal_fd(&fd);
    /* The job may have waited its turn since the caller checked the file. */
    struct stat now;
    bool is_same = fstat(job->lease_fd, &now) == 0 && now.st_size == job->status.st_size &&
                   now.st_mtim.tv_sec == job->status.st_mtim.tv_sec &&
                   now.st_mtim.tv_nsec == job->status.st_mtim.tv_nsec;
    return is_same ? 0 : ETXTBSY;
}

static int attach(AttachJob *job)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents(UPROBE_TYPE_PATH, &type, NULL, NULL))
        return ENOSYS;
    int result = take_lease(job);
    const Uprobe *uprobes = (const Uprobe *)job->uprobes->data;
    for (guint first = 0, end;
         !result && first < job->uprobes->len && !g_atomic_int_get(&job->is_unwanted);
         first = end) {
        for (end = first + 1; job->is_multi && end < job->uprobes->len &&
                              uprobes[end].program_fd == uprobes[first].program_fd;)
            end++;
        int link = job->is_multi
                       ? attach_many(job, &uprobes[first], end - first)
                       : attach_one(job, g_ascii_strtoull(type, NULL, 10), &uprobes[first]);
        if (link < 0)
            return errno;
        g_array_append_val(job->links, link);
    }
    return result;
}

/* Taking out */

/* The last reference goes once every probe is out, and only then may a writer go ahead. */
static void clear_job(void *data)
{
    AttachJob *job = data;
    if (job->lease_fd >= 0)
        fcntl(job->lease_fd, F_SETLEASE, F_UNLCK);
    file_call_close(&job->lease_fd);
    g_atomic_int_add(&backlog, -(int)job->uprobes->len);
    g_array_unref(job->uprobes);
    g_array_unref(job->links);
}

static void run_closing(void *data, G_GNUC_UNUSED void *context)
{
    g_autofree Closing *closing = data;
    close(closing->link);
    g_atomic_rc_box_release_full(closing->job, clear_job);
}

/* Whichever of the caller and the attaching thread lets go last has the links closed. */
static void let_go(AttachJob *job)
{
    bool is_last = g_atomic_int_dec_and_test(&job->holders);
    for (guint i = is_last ? job->links->len : 0; i-- > 0;) {
        Closing closing = {g_atomic_rc_box_acquire(job), g_array_index(job->links, int, i)};
        g_thread_pool_push(closing_pool, g_memdup2(&closing, sizeof closing), NULL);
    }
    g_atomic_rc_box_release_full(job, clear_job);
}

/* The kernel would close what is left one link at a time. */
static void finish_closing(void)
{
    while (g_thread_pool_unprocessed(closing_pool))
        g_usleep(G_TIME_SPAN_MILLISECOND);
}

/* Jobs */

static void run_attaching(void *data, G_GNUC_UNUSED void *context)
{
    AttachJob *job = data;
    job->result = attach(job);
    fd_close(&job->file_fd);
    g_hash_table_unref(job->programs);
    g_atomic_int_set(&job->is_done, true);
    let_go(job);
}

static void close_program(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

static GThreadPool *attaching_pool_of(dev_t device)
{
    void *key = GSIZE_TO_POINTER(device);
    if (!g_hash_table_contains(attaching_pools, key))
        g_hash_table_insert(attaching_pools, key,
                            g_thread_pool_new(run_attaching, NULL, 1, false, NULL));
    return g_hash_table_lookup(attaching_pools, key);
}

AttachJob *attach_job_start(pid_t thread, int file_fd, const struct stat *status, GArray *uprobes,
                            bool is_multi)
{
    if (!attaching_pools) {
        attaching_pools = g_hash_table_new(NULL, NULL);
        closing_pool = g_thread_pool_new(run_closing, NULL, CLOSING_THREADS, false, NULL);
        (void)atexit(finish_closing);
    }
    AttachJob *job = g_atomic_rc_box_new(AttachJob);
    *job = (AttachJob){
        .thread = thread,
        .is_multi = is_multi,
        .file_fd = file_fd,
        .status = *status,
        .lease_fd = -1,
        .uprobes = uprobes,
        .programs = g_hash_table_new_full(NULL, NULL, NULL, close_program),
        .links = g_array_new(false, false, sizeof(int)),
        .holders = 2,
    };
    for (guint i = 0; i < uprobes->len; i++) {
        int fd = g_array_index(uprobes, Uprobe, i).program_fd;
        if (!g_hash_table_contains(job->programs, GINT_TO_POINTER(fd)))
            g_hash_table_insert(job->programs, GINT_TO_POINTER(fd),
                                GINT_TO_POINTER(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
    }
    g_thread_pool_push(attaching_pool_of(status->st_dev), g_atomic_rc_box_acquire(job), NULL);
    return job;
}

void attach_job_free(AttachJob *job)
{
    if (!job)
        return;
    g_atomic_int_set(&job->is_unwanted, true);
    g_atomic_int_add(&backlog, (int)job->uprobes->len);
    let_go(job);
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

bool attach_job_has_writer(const AttachJob *job)
{
    return attach_job_is_done(job) && job->lease_fd >= 0 &&
           fcntl(job->lease_fd, F_GETLEASE) != F_RDLCK;
}
