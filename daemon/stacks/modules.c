#include "daemon/stacks/modules.h"

#include "daemon/stacks/debug_file.h"
#include "daemon/stacks/mapped_file.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define MAX_OPEN_FILES 4096
#define MAX_SITE_BYTES (12 << 20)
/* A program that is run again and again keeps its answers from one run to the next. */
#define UNUSED_TIDYINGS_KEPT 3
#define FIRST_RETRY_NS (30 * NS_PER_S)
#define MAX_RETRY_DOUBLINGS 12

#define DELETED_SUFFIX " (deleted)"

struct Modules {
    void (*answered)(void *context);
    void *context;
    Worker *worker;
    CodeReader *code_reader;
    Module *asked; /* holds a reference, while the worker has a question */
    uint64_t asked_offset;
    pid_t asked_pid;
    DebugSearch *debug_search; /* for the module that is asked about, or NULL */
    bool offers_ended;

    GHashTable *all;    /* a set, which owns the modules */
    GHashTable *latest; /* by Module.key */
    Module *anonymous;
    Module *vdso;
    uint64_t last_id;

    GQueue open_files; /* modules that can be opened again, the least recently used first */
    size_t max_open_files;
    size_t site_bytes;
};

struct Module {
    Modules *modules;
    uint64_t id;
    unsigned references;
    unsigned unused_tidyings;

    char *key; /* what mappings say of the file, which a later file may say too */
    char *path;
    MappingInfo mapping; /* the first that was seen */
    int fd;
    struct stat status; /* when it was first opened */
    GList open_link;    /* its data is NULL unless it is in open_files */

    bool ever_asked;
    char *build_id;
    char *warning; /* why it has fewer names than it might */
    bool without_dwarf;
    char *problem;
    uint64_t retry_ns; /* when to forget the problem; 0 for never */
    unsigned retries;
    GHashTable *sites; /* of Site, by offset */
};

typedef struct Site {
    CodeSite code;
    bool used; /* since the cache was last trimmed */
    Modules *modules;
    const TraceFrame *frames[];
} Site;

static size_t site_bytes(const Site *site)
{
    size_t bytes = sizeof(Site);
    for (size_t i = 0; i < site->code.frame_count; i++) {
        const TraceFrame *frame = site->frames[i];
        bytes += sizeof *frame + strlen(frame->function ?: "") + strlen(frame->file ?: "");
    }
    return bytes;
}

static void site_free(void *data)
{
    Site *site = data;
    site->modules->site_bytes -= site_bytes(site);
    for (size_t i = 0; i < site->code.frame_count; i++)
        trace_unref(site->frames[i]);
    g_free(site);
}

static const char *text_at(const WorkerAnswer *answer, size_t offset)
{
    return answer->text[offset] ? answer->text + offset : NULL;
}

/* `answer` is NULL for code that has no names and no rules. */
static Site *add_site(Module *module, uint64_t offset, const WorkerAnswer *answer)
{
    static const WorkerAnswer nothing;
    /* Without the bias, a reader would look up the wrong address in the build's debug file. */
    const char *build_id = answer ? module->build_id : NULL;
    answer = answer ?: &nothing;
    const TraceModule *traced = trace_module_intern(&(TraceModule){
        .path = module->path,
        .build_id = build_id,
        .problem = module->problem ?: module->warning,
        .bias = answer->bias,
    });
    size_t count = MAX(answer->name_count, 1);
    Site *site = g_malloc(sizeof *site + count * sizeof(TraceFrame *));
    *site = (Site){
        .code = {.frames = site->frames,
                 .frame_count = count,
                 .unreadable = module->problem != NULL,
                 .provisional = module->retry_ns != 0,
                 .is_generated = module_is_anonymous(module),
                 .rule = answer->rule},
        .used = true,
        .modules = module->modules,
    };
    for (size_t i = 0; i < count; i++) {
        AnswerName name = answer->name_count ? answer->names[i] : (AnswerName){0};
        site->frames[count - 1 - i] = trace_frame_intern(&(TraceFrame){
            .function = text_at(answer, name.function),
            .module = traced,
            .offset = offset,
            .file = text_at(answer, name.file),
            .line = name.line,
            .inlined = i > 0,
        });
    }
    trace_unref(traced);

    module->modules->site_bytes += site_bytes(site);
    g_hash_table_insert(module->sites, GSIZE_TO_POINTER(offset), site);
    return site;
}

static gboolean site_has_aged(G_GNUC_UNUSED void *offset, void *data, G_GNUC_UNUSED void *context)
{
    Site *site = data;
    bool used = site->used;
    site->used = false;
    return !used;
}

/* Drops the sites that have not been used since the last time; if that is too few, all. */
static void trim_sites(Modules *modules)
{
    if (modules->site_bytes <= MAX_SITE_BYTES)
        return;
    while (modules->site_bytes > MAX_SITE_BYTES * 3 / 4) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, modules->all);
        for (void *module; g_hash_table_iter_next(&iterator, &module, NULL);)
            g_hash_table_foreach_remove(((Module *)module)->sites, site_has_aged, NULL);
    }
}

static void close_file(Module *module)
{
    if (module->open_link.data)
        g_queue_unlink(&module->modules->open_files, &module->open_link);
    module->open_link.data = NULL;
    fd_close(&module->fd);
}

/* Takes `fd`, which may be the module's own, and closes the least recently used if need be. */
static void keep_file(Module *module, int fd)
{
    Modules *modules = module->modules;
    if (fd == module->fd)
        module->fd = -1;
    close_file(module);
    module->fd = fd;
    module->open_link.data = module;
    g_queue_push_tail_link(&modules->open_files, &module->open_link);
    if (modules->open_files.length > modules->max_open_files) {
        GList *oldest = modules->open_files.head;
        close_file(oldest->data == modules->asked ? oldest->next->data : oldest->data);
    }
}

static Module *module_new(Modules *modules, const char *path)
{
    Module *module = g_new(Module, 1);
    size_t length = strlen(path);
    if (g_str_has_suffix(path, DELETED_SUFFIX))
        length -= strlen(DELETED_SUFFIX);
    *module = (Module){
        .modules = modules,
        .id = ++modules->last_id,
        .path = g_strndup(path, length),
        .fd = -1,
        .sites = g_hash_table_new_full(NULL, NULL, NULL, site_free),
    };
    g_hash_table_add(modules->all, module);
    return module;
}

static void module_free(void *data)
{
    Module *module = data;
    if (module->key && g_hash_table_lookup(module->modules->latest, module->key) == module)
        g_hash_table_remove(module->modules->latest, module->key);
    close_file(module);
    g_hash_table_unref(module->sites);
    g_free(module->key);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module->warning);
    g_free(module->problem);
    g_free(module);
}

Module *module_ref(Module *module)
{
    module->references++;
    module->unused_tidyings = 0;
    return module;
}

void module_unref(Module *module)
{
    if (module)
        module->references--;
}

bool module_is_anonymous(const Module *module)
{
    return module == module->modules->anonymous;
}

CodeReader *module_code_reader(const Module *module)
{
    return module->modules->code_reader;
}

/* A slow disk looks like a hostile file, and should not cost libc its names for good. */
static void set_passing_problem(Module *module, const char *problem)
{
    module->problem = g_strdup(problem);
    module->retry_ns = monotonic_ns() + (FIRST_RETRY_NS << module->retries);
    module->retries = MIN(module->retries + 1, MAX_RETRY_DOUBLINGS);
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* The change time is left out: deleting a file moves it, and leaves the contents as they were. */
static bool same_contents(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           same_time(a->st_mtim, b->st_mtim);
}

static bool is_unchanged(const Module *module, int fd)
{
    struct stat now;
    return fd >= 0 && fstat(fd, &now) == 0 && same_contents(&module->status, &now);
}

static void ask(Modules *modules, DebugOffer offer, int candidate)
{
    const Module *module = modules->asked;
    WorkerRequest question = {
        .kind = REQUEST_DESCRIBE,
        .offer = module->without_dwarf ? OFFER_NO_DWARF : offer,
        .file_id = module->id,
        .offset = modules->asked_offset,
    };
    worker_describe(modules->worker, question, (RequestFiles){module->fd, candidate});
}

static void set_warning(Module *module, const char *warning)
{
    g_free(module->warning);
    module->warning = g_strdup(warning);
}

/* Returns false if the worker has been told already that there are no more. */
static bool offer_debug_file(Modules *modules, const WorkerAnswer *answer)
{
    Module *module = modules->asked;
    if (modules->offers_ended)
        return false;
    if (modules->debug_search)
        debug_search_reject(modules->debug_search, answer->problem);
    else
        modules->debug_search =
            debug_search_new(&(StrippedFile){modules->asked_pid, module->path, &module->status,
                                             answer->build_id, answer->debug_link});
    int candidate = debug_search_next(modules->debug_search);
    modules->offers_ended = candidate < 0;
    set_warning(module, candidate < 0 ? debug_search_warning(modules->debug_search) : NULL);
    ask(modules, candidate < 0 ? OFFER_NO_MORE : OFFER_CANDIDATE, candidate);
    return true;
}

/* DWARF is the largest and most intricate part of a file, and the one that can be done without. */
static bool ask_without_dwarf(Modules *modules, const char *failure)
{
    Module *module = modules->asked;
    if (module->without_dwarf)
        return false;
    module->without_dwarf = true;
    g_autofree char *warning = g_strconcat("its debug information is left out: ", failure, NULL);
    set_warning(module, warning);
    ask(modules, OFFER_NO_DWARF, -1);
    return true;
}

static void on_answer(void *context, const WorkerAnswer *answer, const char *failure)
{
    Modules *modules = context;
    bool unchanged = is_unchanged(modules->asked, modules->asked->fd);
    if (unchanged && (answer ? answer->wants_debug_file && offer_debug_file(modules, answer)
                             : ask_without_dwarf(modules, failure)))
        return;

    g_autoptr(Module) module = g_steal_pointer(&modules->asked);
    g_clear_pointer(&modules->debug_search, debug_search_free);
    modules->offers_ended = false;
    trim_sites(modules);
    if (!unchanged) {
        module->problem = g_strdup("the file was modified after it was mapped");
    } else if (!answer) {
        set_passing_problem(module, failure);
    } else if (*answer->problem) {
        module->problem = g_strdup(answer->problem);
    } else {
        if (!module->build_id && *answer->build_id)
            module->build_id = g_strdup(answer->build_id);
        if (answer->too_much_dwarf && !module->warning)
            set_warning(module, "its DWARF is too large to read while recording");
        add_site(module, modules->asked_offset, answer);
    }
    modules->answered(modules->context);
}

static bool ensure_open(Module *module, const ModulePlace *place)
{
    if (module->fd >= 0) {
        if (module->open_link.data)
            keep_file(module, module->fd);
        return true;
    }
    MappingInfo mapping = module->mapping;
    mapping.start = place->start;
    mapping.end = place->end;
    AUTO_FD int fd = mapped_file_open(place->pid, &mapping, NULL);
    if (!is_unchanged(module, fd)) {
        set_passing_problem(module, "too many files were open to keep it, and now it is gone");
        return false;
    }
    keep_file(module, g_steal_fd(&fd));
    return true;
}

const CodeSite *module_site(Module *module, uint64_t offset, const ModulePlace *place)
{
    Site *site = g_hash_table_lookup(module->sites, GSIZE_TO_POINTER(offset));
    if (site) {
        site->used = true;
        return &site->code;
    }
    if (module->problem || module_is_anonymous(module) || !ensure_open(module, place))
        return &add_site(module, offset, NULL)->code;

    Modules *modules = module->modules;
    if (!modules->asked) {
        modules->asked = module_ref(module);
        modules->asked_offset = offset;
        modules->asked_pid = place->pid;
        module->ever_asked = true;
        ask(modules, OFFER_ON_DEMAND, -1);
    }
    return NULL;
}

int module_open_file(Module *module, const ModulePlace *place)
{
    bool has_file = module->key && module->status.st_ino && ensure_open(module, place);
    return has_file && is_unchanged(module, module->fd) ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0)
                                                        : -1;
}

bool module_has_changed(const Module *module)
{
    return module->fd >= 0 && !is_unchanged(module, module->fd);
}

const char *module_path(const Module *module)
{
    return module->path;
}

const struct stat *module_status(const Module *module)
{
    return &module->status;
}

uint64_t module_id(const Module *module)
{
    return module->id;
}

unsigned module_references(const Module *module)
{
    return module->references;
}

static Module *add_file(Modules *modules, const char *key, const MappingInfo *mapping)
{
    Module *module = module_new(modules, mapping->path);
    module->key = g_strdup(key);
    module->mapping = *mapping;
    module->mapping.path = module->path;
    g_hash_table_replace(modules->latest, module->key, module);
    return module;
}

static Module *open_file(Modules *modules, pid_t pid, const MappingInfo *mapping)
{
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %" PRIx64 " %s", (uint64_t)mapping->device,
                                           mapping->inode, mapping->path);
    Module *module = g_hash_table_lookup(modules->latest, key);
    g_autoptr(GError) error = NULL;
    AUTO_FD int fd = mapped_file_open(pid, mapping, &error);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        /* While a file is held open, no other can take its inode number. */
        if (module && (module->status.st_ino == 0 || is_unchanged(module, module->fd)))
            return module;
        module = add_file(modules, key, mapping);
        module->problem = g_strdup(error ? error->message : g_strerror(errno));
        return module;
    }

    if (mapped_file_holds_generated_code(fd, mapping))
        return modules->anonymous;
    if (!module || !same_contents(&module->status, &status) ||
        !same_time(module->status.st_ctim, status.st_ctim)) {
        module = add_file(modules, key, mapping);
        module->status = status;
    }
    keep_file(module, module->fd >= 0 ? module->fd : g_steal_fd(&fd));
    return module;
}

/* The kernel gives shared and huge anonymous memory an inode, and one of these names. */
static bool is_anonymous(const MappingInfo *mapping)
{
    return mapping->inode == 0 || mapping->path[0] != '/' ||
           g_str_has_prefix(mapping->path, "/dev/zero") ||
           g_str_has_prefix(mapping->path, "/anon_hugepage") ||
           g_str_has_prefix(mapping->path, "/SYSV");
}

Module *modules_open(Modules *modules, pid_t pid, const MappingInfo *mapping)
{
    /* A 32-bit process has a different vDSO. */
    if (g_str_equal(mapping->path, modules->vdso->path) && mapping->start > UINT32_MAX)
        return module_ref(modules->vdso);
    return module_ref(is_anonymous(mapping) ? modules->anonymous
                                            : open_file(modules, pid, mapping));
}

static Module *open_vdso(Modules *modules)
{
    Module *module = module_new(modules, "[vdso]");
    g_autoptr(GError) error = NULL;
    module->fd = mapped_file_copy_vdso(&error);
    if (module->fd >= 0)
        fstat(module->fd, &module->status);
    else
        module->problem = g_strdup(error->message);
    return module;
}

Modules *modules_new(void (*answered)(void *context), void *context, GError **error)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    g_autoptr(Modules) modules = g_new(Modules, 1);
    *modules = (Modules){
        .answered = answered,
        .context = context,
        .code_reader = code_reader_new(answered, context),
        .all = g_hash_table_new_full(NULL, NULL, module_free, NULL),
        .latest = g_hash_table_new(g_str_hash, g_str_equal),
        .max_open_files = CLAMP(descriptors.rlim_cur / 2, 2, MAX_OPEN_FILES),
    };
    modules->anonymous = module_ref(module_new(modules, "[anon]"));
    modules->vdso = module_ref(open_vdso(modules));
    modules->worker = worker_new(on_answer, modules, error);
    return modules->worker ? g_steal_pointer(&modules) : NULL;
}

void modules_free(Modules *modules)
{
    if (!modules)
        return;
    worker_free(modules->worker);
    code_reader_free(modules->code_reader);
    debug_search_free(modules->debug_search);
    g_hash_table_unref(modules->all);
    g_hash_table_unref(modules->latest);
    g_free(modules);
}

/* Returns whether the module is to be freed. */
static gboolean tidy_module(void *key, G_GNUC_UNUSED void *value, void *context)
{
    Module *module = key;
    Modules *modules = context;
    if (module->retry_ns && monotonic_ns() >= module->retry_ns) {
        module->retry_ns = 0;
        g_clear_pointer(&module->problem, g_free);
        g_hash_table_remove_all(module->sites);
    }
    if (module->references > 0 || ++module->unused_tidyings <= UNUSED_TIDYINGS_KEPT)
        return false;
    return !module->ever_asked || worker_forget(modules->worker, module->id);
}

void modules_tidy(Modules *modules)
{
    g_hash_table_foreach_remove(modules->all, tidy_module, modules);
    trim_sites(modules);
}

WorkerUsage modules_worker_usage(const Modules *modules)
{
    WorkerUsage usage = worker_usage(modules->worker);
    usage.cpu_ns += code_reader_cpu_ns(modules->code_reader);
    return usage;
}
