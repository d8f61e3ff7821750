#include "daemon/stacks/modules.h"

#include "daemon/stacks/mapped_file.h"
#include "lib/base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_OPEN_FILES 4096
#define MAX_SITE_BYTES (12 << 20)
/* A program that is run again and again keeps its answers from one run to the next. */
#define UNUSED_TIDYINGS_KEPT 3
/* A file that is held keeps its volume from being unmounted. */
#define RELEASE_DELAY_MS 150
#define MAX_REREADINGS 3
#define FIRST_RETRY_NS (30 * NS_PER_S)
#define MAX_RETRY_DOUBLINGS 12

#define DELETED_SUFFIX " (deleted)"
#define MODIFIED "the file was modified after it was mapped"

static const char *const dwarf_gaps[DWARF_GAP_COUNT] = {
    [DWARF_GAP_TOO_LARGE] = "its DWARF is too large to read while recording",
    [DWARF_GAP_SPLIT] = "its DWARF is split into .dwo files, which are not read",
    [DWARF_GAP_SHARED_FILE] = "the file that dwz has split off from its DWARF was not found",
    [DWARF_GAP_UNREADABLE] =
        "its DWARF is corrupt, or compressed with zstd, which takes elfutils 0.189",
};

struct Modules {
    void (*answered)(void *context);
    void *context;
    FileReader *reader;
    CodeReader *code_reader;
    Module *asked; /* holds a reference, while the worker has a question */
    uint64_t asked_offset;
    pid_t asked_pid;
    unsigned rereadings; /* of the file that is asked about, since it keeps changing */
    guint release_timer;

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
    unsigned references;
    unsigned unused_tidyings;

    char *key; /* what mappings say of the file, which a later file may say too */
    char *path;
    MappingInfo mapping; /* the first that was seen */
    TargetFile file;
    GList open_link; /* its data is NULL unless it is in open_files */

    uint64_t fingerprint;  /* of the contents that its sites describe, or 0 */
    bool may_be_rewritten; /* it changed before it had a fingerprint */
    char *build_id;
    char *problem;
    uint64_t retry_ns; /* when to forget the problem; 0 for never */
    unsigned retries;
    GHashTable *sites; /* of Site, by offset */
};

typedef struct Site {
    CodeSite code;
    bool used; /* since the cache was last trimmed */
    Modules *modules;
    char *callee;     /* of the call that it is in, or NULL */
    uint32_t *folded; /* as in WorkerAnswer */
    size_t folded_count;
    const TraceFrame *frames[];
} Site;

static size_t site_bytes(const Site *site)
{
    size_t bytes =
        sizeof(Site) + strlen(site->callee ?: "") + site->folded_count * sizeof *site->folded;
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
    g_free(site->callee);
    g_free(site->folded);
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
        .problem = module->problem ?: module->file.warning,
        .bias = answer->bias,
    });
    size_t count = MAX(answer->name_count, 1);
    Site *site = g_malloc(sizeof *site + count * sizeof(TraceFrame *));
    *site = (Site){
        .code = {.frames = site->frames,
                 .frame_count = count,
                 .unreadable = module->problem != NULL,
                 .provisional = module->problem && module->retry_ns,
                 .is_generated = module_is_anonymous(module),
                 .rule = answer->rule},
        .used = true,
        .modules = module->modules,
        .callee = g_strdup(text_at(answer, answer->callee)),
        .folded = g_memdup2(answer->folded, answer->folded_count * sizeof *answer->folded),
        .folded_count = answer->folded_count,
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

bool site_is_folded(const CodeSite *site)
{
    return ((const Site *)site)->folded_count && site->frame_count == 1;
}

const TraceFrame *site_frame_called_by(const CodeSite *folded, const CodeSite *caller)
{
    const Site *site = (const Site *)folded;
    const char *callee = ((const Site *)caller)->callee;
    const TraceFrame *frame = site->frames[0];
    for (size_t i = 0; callee && i < site->folded_count; i++)
        if (site->folded[i] == g_str_hash(callee))
            return trace_frame_intern(&(TraceFrame){
                .function = callee, .module = frame->module, .offset = frame->offset});
    return trace_ref(frame);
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

static void unlist_file(Module *module)
{
    if (module->open_link.data)
        g_queue_unlink(&module->modules->open_files, &module->open_link);
    module->open_link.data = NULL;
}

/* Makes it the most recently used of the held files, and lets go of the least if need be. */
static void keep_file(Module *module)
{
    Modules *modules = module->modules;
    unlist_file(module);
    module->open_link.data = module;
    g_queue_push_tail_link(&modules->open_files, &module->open_link);
    if (modules->open_files.length > modules->max_open_files) {
        GList *link = modules->open_files.head;
        Module *oldest = link->data == modules->asked ? link->next->data : link->data;
        unlist_file(oldest);
        target_file_close(&oldest->file);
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
        .path = g_strndup(path, length),
        .sites = g_hash_table_new_full(NULL, NULL, NULL, site_free),
    };
    module->file = target_file_make(++modules->last_id, module->path, NO_HELD_FILE);
    g_hash_table_add(modules->all, module);
    return module;
}

static void module_free(void *data)
{
    Module *module = data;
    if (module->key && g_hash_table_lookup(module->modules->latest, module->key) == module)
        g_hash_table_remove(module->modules->latest, module->key);
    unlist_file(module);
    target_file_clear(&module->file);
    g_hash_table_unref(module->sites);
    g_free(module->key);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module->problem);
    g_free(module);
}

Module *module_ref(Module *module)
{
    module->references++;
    module->unused_tidyings = 0;
    return module;
}

/* Returns false if the worker is too busy to be told. */
static bool release_file(Module *module)
{
    if (!file_reader_release(module->modules->reader, &module->file))
        return false;
    unlist_file(module);
    return true;
}

static gboolean release_unused_files(void *context)
{
    Modules *modules = context;
    modules->release_timer = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, modules->all);
    for (void *module; g_hash_table_iter_next(&iterator, &module, NULL);)
        if (!module_references(module))
            release_file(module);
    return G_SOURCE_REMOVE;
}

void module_unref(Module *module)
{
    if (module && --module->references == 0 && !module->modules->release_timer)
        module->modules->release_timer =
            g_timeout_add(RELEASE_DELAY_MS, release_unused_files, module->modules);
}

bool module_is_anonymous(const Module *module)
{
    return module == module->modules->anonymous;
}

CodeReader *module_code_reader(const Module *module)
{
    return module->modules->code_reader;
}

static void plan_retry(Module *module)
{
    module->retry_ns = monotonic_ns() + (FIRST_RETRY_NS << module->retries);
    module->retries = MIN(module->retries + 1, MAX_RETRY_DOUBLINGS);
}

/* A slow disk looks like a hostile file, and should not cost libc its names for good. */
static void set_passing_problem(Module *module, const char *problem)
{
    module->problem = g_strdup(problem);
    plan_retry(module);
}

/* Finding out whether it has passed costs nothing, so the next tidying does. */
static void set_brief_problem(Module *module, const char *problem)
{
    module->problem = g_strdup(problem);
    module->retry_ns = 1;
}

static void set_lasting_problem(Module *module, const char *problem)
{
    module->problem = g_strdup(problem);
    module->retry_ns = 0;
}

static uint64_t change_time_ns(const struct stat *status)
{
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
}

/*
 * A new modification time proves nothing, so the file is parsed again and its fingerprint decides.
 * One that has no fingerprint yet has given no names, and a mapping shows a file's present bytes.
 * Returns false if the contents are known to differ.
 */
static bool follow_change(Module *module)
{
    HeldFile *held = &module->file.held;
    struct stat now;
    if (!file_handle_stat(held->handle, &now) || now.st_size != held->status.st_size)
        return false;
    held->status = now;
    module->file.is_parsed = false;
    module->may_be_rewritten |= !module->fingerprint;
    return true;
}

static void ask(Modules *modules)
{
    file_reader_ask(modules->reader, &modules->asked->file, modules->asked_pid,
                    &(WorkerRequest){.kind = REQUEST_DESCRIBE, .offset = modules->asked_offset});
}

static void take_answer(Module *module, const WorkerAnswer *answer)
{
    module->fingerprint = answer->fingerprint;
    if (!module->build_id && *answer->build_id)
        module->build_id = g_strdup(answer->build_id);
    if (!module->file.warning)
        target_file_set_warning(&module->file, dwarf_gaps[answer->dwarf_gap]);
    if (module->file.missed_debug_file && !module->retry_ns)
        plan_retry(module);
    add_site(module, module->modules->asked_offset, answer);
}

static void on_answer(void *context, const WorkerAnswer *answer, const char *failure)
{
    Modules *modules = context;
    bool has_changed = held_file_has_changed(&modules->asked->file.held);
    bool may_be_same = !has_changed || follow_change(modules->asked);
    if (has_changed && may_be_same && modules->rereadings++ < MAX_REREADINGS &&
        !target_file_is_stalled(&modules->asked->file)) {
        ask(modules);
        return;
    }

    g_autoptr(Module) module = g_steal_pointer(&modules->asked);
    trim_sites(modules);
    if (!may_be_same ||
        (answer && module->fingerprint && answer->fingerprint != module->fingerprint))
        set_lasting_problem(module, MODIFIED);
    else if (has_changed)
        set_brief_problem(module, "the file is being modified");
    else if (!answer && target_file_is_stalled(&module->file))
        set_brief_problem(module, failure);
    else if (!answer)
        set_passing_problem(module, failure);
    else if (*answer->problem)
        set_lasting_problem(module, answer->problem);
    else
        take_answer(module, answer);
    modules->answered(modules->context);
}

static bool ensure_held(Module *module, const ModulePlace *place)
{
    HeldFile *held = &module->file.held;
    if (held->handle >= 0) {
        if (module->open_link.data)
            keep_file(module);
        return true;
    }
    MappingInfo mapping = module->mapping;
    mapping.start = place->start;
    mapping.end = place->end;
    HeldFile found = NO_HELD_FILE;
    /* Without a fingerprint, nothing would show that another file has taken its inode number. */
    if (!mapped_file_find(place->pid, &mapping, &found, NULL) ||
        (!module->fingerprint && !file_status_is_same(&held->status, &found.status))) {
        file_handle_close(&found.handle);
        set_passing_problem(module, "too many files were open to keep it, and now it is gone");
        return false;
    }
    held->handle = found.handle;
    keep_file(module);
    return true;
}

/* Returns false, and gives the module a problem, if its file cannot tell what ran at that place. */
static bool is_worth_asking(Module *module, const ModulePlace *place)
{
    if (module->problem || module_is_anonymous(module) || !ensure_held(module, place))
        return false;
    if (module->modules->asked == module)
        return true;
    uint64_t ran_ns = place->time_ns + (clock_ns(CLOCK_REALTIME) - monotonic_ns());
    if (target_file_is_stalled(&module->file))
        set_brief_problem(module, STALLED_FILESYSTEM);
    else if (held_file_has_changed(&module->file.held) && !follow_change(module))
        set_lasting_problem(module, MODIFIED);
    else if (module->may_be_rewritten && !module->fingerprint &&
             ran_ns < change_time_ns(&module->file.held.status))
        set_brief_problem(module, MODIFIED);
    return !module->problem;
}

const CodeSite *module_site(Module *module, uint64_t offset, const ModulePlace *place)
{
    Site *site = g_hash_table_lookup(module->sites, GSIZE_TO_POINTER(offset));
    if (site) {
        site->used = true;
        return &site->code;
    }
    if (!is_worth_asking(module, place))
        return &add_site(module, offset, NULL)->code;

    Modules *modules = module->modules;
    if (!modules->asked) {
        modules->asked = module_ref(module);
        modules->asked_offset = offset;
        modules->asked_pid = place->pid;
        modules->rereadings = 0;
        ask(modules);
    }
    return NULL;
}

int module_open_file(Module *module, const ModulePlace *place)
{
    bool has_file = module->key && module_status(module)->st_ino && ensure_held(module, place);
    return has_file && !module_has_changed(module)
               ? fcntl(module->file.held.handle, F_DUPFD_CLOEXEC, 0)
               : -1;
}

bool module_has_changed(const Module *module)
{
    return module->may_be_rewritten || g_strcmp0(module->problem, MODIFIED) == 0 ||
           held_file_has_changed(&module->file.held);
}

const char *module_path(const Module *module)
{
    return module->path;
}

const struct stat *module_status(const Module *module)
{
    return &module->file.held.status;
}

uint64_t module_id(const Module *module)
{
    return module->file.id;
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
    const HeldFile *known = module ? &module->file.held : NULL;
    HeldFile found;
    if (!mapped_file_find(pid, mapping, &found, &error)) {
        /* While a file is held, no other can take its inode number. */
        if (known &&
            (known->status.st_ino == 0 || (known->handle >= 0 && !held_file_has_changed(known))))
            return module;
        module = add_file(modules, key, mapping);
        module->problem = g_strdup(error->message);
        return module;
    }

    AUTO_HANDLE int handle = found.handle;
    if (mapped_file_holds_generated_code(handle, mapping))
        return modules->anonymous;
    if (!known || !file_status_is_same(&known->status, &found.status) ||
        change_time_ns(&known->status) != change_time_ns(&found.status) ||
        module_has_changed(module)) {
        module = add_file(modules, key, mapping);
        module->file.held.status = found.status;
    }
    /* A file that is held already loses nothing by this close, which therefore cannot wait. */
    if (module->file.held.handle >= 0)
        close(g_steal_fd(&handle));
    else
        module->file.held.handle = g_steal_fd(&handle);
    keep_file(module);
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
    HeldFile *held = &module->file.held;
    held->handle = mapped_file_copy_vdso(&error);
    if (held->handle >= 0)
        file_handle_stat(held->handle, &held->status);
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
        .max_open_files = CLAMP(descriptors.rlim_cur / 4, 2, MAX_OPEN_FILES),
    };
    modules->anonymous = module_ref(module_new(modules, "[anon]"));
    modules->vdso = module_ref(open_vdso(modules));
    modules->reader = file_reader_new(on_answer, modules, error);
    return modules->reader ? g_steal_pointer(&modules) : NULL;
}

void modules_free(Modules *modules)
{
    if (!modules)
        return;
    file_reader_free(modules->reader);
    code_reader_free(modules->code_reader);
    g_clear_handle_id(&modules->release_timer, g_source_remove);
    g_hash_table_unref(modules->all);
    g_hash_table_unref(modules->latest);
    g_free(modules);
}

static gboolean site_is_provisional(G_GNUC_UNUSED void *offset, void *site,
                                    G_GNUC_UNUSED void *context)
{
    return ((const Site *)site)->code.provisional;
}

static void retry(Module *module)
{
    module->retry_ns = 0;
    g_clear_pointer(&module->problem, g_free);
    g_hash_table_foreach_remove(module->sites, site_is_provisional, NULL);
    if (module->file.missed_debug_file) {
        module->file.missed_debug_file = module->file.is_parsed = false;
        g_hash_table_remove_all(module->sites);
    }
}

/* Returns whether the module is to be freed. */
static gboolean tidy_module(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *context)
{
    Module *module = key;
    if (module->retry_ns && monotonic_ns() >= module->retry_ns && module != module->modules->asked)
        retry(module);
    return !module->references && release_file(module) &&
           ++module->unused_tidyings > UNUSED_TIDYINGS_KEPT;
}

void modules_tidy(Modules *modules)
{
    g_hash_table_foreach_remove(modules->all, tidy_module, NULL);
    trim_sites(modules);
}

WorkerUsage modules_worker_usage(const Modules *modules)
{
    WorkerUsage usage = file_reader_usage(modules->reader);
    usage.cpu_ns += code_reader_cpu_ns(modules->code_reader);
    return usage;
}
