#include "daemon/targets/cgroup_identity.h"

#include <fnmatch.h>

#define SHORT_ID_DIGITS 12 /* as `docker ps` shows */
#define CONTAINER_ID_LENGTH 64

/* A line of /proc/PID/cgroup is ID:CONTROLLERS:PATH. The unified hierarchy has no controllers. */
enum {
    HIERARCHY_ID,
    CONTROLLERS,
    PATH,
    FIELD_COUNT
};

static GStrv split_line(const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, ":", FIELD_COUNT);
    return g_strv_length(fields) == FIELD_COUNT ? g_steal_pointer(&fields) : NULL;
}

static char *main_path(const char *cgroups)
{
    const char *const preferred[] = {"", "name=systemd", NULL};
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++) {
        for (char **line = lines; *line; line++) {
            g_auto(GStrv) fields = split_line(*line);
            if (fields && !g_str_equal(fields[PATH], "/") &&
                (!preferred[i] || g_str_equal(fields[CONTROLLERS], preferred[i])))
                return g_strdup(fields[PATH]);
        }
    }
    return g_strdup("/");
}

static bool is_unit(const char *name)
{
    return g_str_has_suffix(name, ".service") || g_str_has_suffix(name, ".scope");
}

/* Runtimes name the group ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. conmon runs beside it. */
static char *container_id_in(const char *name)
{
    size_t end = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (end < CONTAINER_ID_LENGTH || strstr(name, "conmon"))
        return NULL;
    const char *id = name + end - CONTAINER_ID_LENGTH;
    bool is_id = strspn(id, "0123456789abcdef") == CONTAINER_ID_LENGTH &&
                 (id == name || id[-1] == '-' || id[-1] == ':');
    return is_id ? g_strndup(id, CONTAINER_ID_LENGTH) : NULL;
}

/* The outermost unit and container count: whoever owns those can name the groups below at will. */
CgroupIdentity *cgroup_identity_parse(const char *cgroups)
{
    CgroupIdentity *identity = g_rc_box_new0(CgroupIdentity);
    identity->text = g_strdup(cgroups);
    identity->cgroup = main_path(cgroups);
    g_auto(GStrv) names = g_strsplit(identity->cgroup, "/", -1);
    for (char **name = names; *name; name++) {
        if (!identity->unit && is_unit(*name))
            identity->unit = g_strdup(*name);
        if (!identity->container_id)
            identity->container_id = container_id_in(*name);
    }
    return identity;
}

CgroupIdentity *cgroup_identity_ref(CgroupIdentity *identity)
{
    return identity ? g_rc_box_acquire(identity) : NULL;
}

static void cgroup_identity_clear(gpointer pointer)
{
    CgroupIdentity *identity = pointer;
    g_free(identity->text);
    g_free(identity->cgroup);
    g_free(identity->unit);
    g_free(identity->container_id);
    g_free(identity->pod);
    g_free(identity->pod_namespace);
    g_free(identity->container);
}

void cgroup_identity_unref(CgroupIdentity *identity)
{
    if (identity)
        g_rc_box_release_full(identity, cgroup_identity_clear);
}

bool cgroup_identity_lacks_pod(const CgroupIdentity *identity)
{
    return identity && identity->container_id && !identity->pod &&
           strstr(identity->cgroup, "kubepods");
}

/* The link is POD_NAMESPACE_CONTAINER-ID.log, and none of those names can hold an underscore. */
bool cgroup_identity_find_pod(CgroupIdentity *identity, const char *container_logs)
{
    g_autofree char *suffix = g_strdup_printf("-%s.log", identity->container_id);
    g_autoptr(GDir) logs = g_dir_open(container_logs, 0, NULL);
    for (const char *link; logs && (link = g_dir_read_name(logs));) {
        if (!g_str_has_suffix(link, suffix))
            continue;
        g_autofree char *stem = g_strndup(link, strlen(link) - strlen(suffix));
        g_auto(GStrv) names = g_strsplit_set(stem, "_\n", -1);
        if (g_strv_length(names) != 3)
            continue;
        identity->pod = g_strdup(names[0]);
        identity->pod_namespace = g_strdup(names[1]);
        identity->container = g_strdup(names[2]);
        return true;
    }
    return false;
}

/* The unified hierarchy is listed last, and has only the controllers that no other has. */
char *cgroup_identity_cpu_cgroup(const CgroupIdentity *identity, char **mount)
{
    g_auto(GStrv) lines = g_strsplit(identity->text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = split_line(*line);
        g_auto(GStrv) controllers = fields ? g_strsplit(fields[CONTROLLERS], ",", -1) : NULL;
        if (fields && (!*controllers || g_strv_contains((const char *const *)controllers, "cpu"))) {
            *mount = g_build_filename(CGROUP_MOUNT, fields[CONTROLLERS], NULL);
            return g_strdup(fields[PATH]);
        }
    }
    return NULL;
}

static bool path_matches(const char *glob, const char *path)
{
    return !*glob || fnmatch(glob, path, FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
}

/* Only text is compared, so no path that a client names is ever opened. */
static bool cgroup_matches(const CgroupIdentity *identity, const char *pattern)
{
    bool has_mount = g_str_has_prefix(pattern, CGROUP_MOUNT);
    g_autofree char *glob =
        g_canonicalize_filename(pattern + (has_mount ? strlen(CGROUP_MOUNT) : 0), "/");
    const char *relative = glob + strspn(glob, "/");

    g_auto(GStrv) lines = g_strsplit(identity->text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = split_line(*line);
        if (!fields)
            continue;
        /* Where hierarchies are mounted side by side, each has a directory of its own. */
        const char *controllers = fields[CONTROLLERS], *equals = strchr(controllers, '=');
        const char *directory = equals ? equals + 1 : *controllers ? controllers : "unified";
        g_autofree char *mounted = g_strconcat(directory, fields[PATH], NULL);
        if (path_matches(relative, fields[PATH] + 1) ||
            (has_mount && path_matches(relative, mounted)))
            return true;
    }
    return false;
}

static bool unit_matches(const CgroupIdentity *identity, const char *unit)
{
    bool has_type = is_unit(unit) || g_str_has_suffix(unit, ".slice");
    g_autofree char *glob = g_strconcat(unit, has_type ? "" : ".service", NULL);
    g_auto(GStrv) names = g_strsplit(identity->cgroup, "/", -1);
    for (char **name = names; *name; name++) {
        if (fnmatch(glob, *name, FNM_NOESCAPE) == 0)
            return true;
        if (is_unit(*name))
            break;
    }
    return false;
}

static bool container_matches(const CgroupIdentity *identity, const char *prefix)
{
    return identity->container_id &&
           g_ascii_strncasecmp(identity->container_id, prefix, strlen(prefix)) == 0;
}

/* True if there are no patterns, or if one matches. */
static bool passes(const CgroupIdentity *identity, char **patterns,
                   bool (*matches)(const CgroupIdentity *identity, const char *pattern))
{
    for (char **pattern = patterns; identity && pattern && *pattern; pattern++) {
        if (matches(identity, *pattern))
            return true;
    }
    return !patterns;
}

bool cgroup_identity_matches(const CgroupIdentity *identity, const Selector *selector)
{
    return passes(identity, selector->cgroups, cgroup_matches) &&
           passes(identity, selector->units, unit_matches) &&
           passes(identity, selector->containers, container_matches);
}

static gboolean append_label(gpointer key, gpointer value, gpointer labels)
{
    if (value)
        g_string_append_printf(labels, "%s=%s\n", (const char *)key, (const char *)value);
    return false;
}

static gint compare_keys(gconstpointer a, gconstpointer b, G_GNUC_UNUSED gpointer data)
{
    return strcmp(a, b);
}

/* A scope is no service: each login, and each run of a container, makes one of a new name. */
static char *service_from(const CgroupIdentity *identity, const char *source)
{
    const char *unit = identity->unit;
    if (g_str_equal(source, "namespace"))
        return g_strdup(identity->pod_namespace);
    if (g_str_equal(source, "container"))
        return g_strdup(identity->container) ?: g_strndup(identity->container_id, SHORT_ID_DIGITS);
    return unit && g_str_has_suffix(unit, ".service")
               ? g_strndup(unit, strlen(unit) - strlen(".service"))
               : NULL;
}

char *cgroup_identity_labels(const CgroupIdentity *identity, const SessionOptions *options)
{
    g_autoptr(GTree) labels = g_tree_new_full(compare_keys, NULL, g_free, NULL);
    if (identity) {
        g_tree_insert(labels, g_strdup("cgroup"), identity->cgroup);
        g_tree_insert(labels, g_strdup("unit"), identity->unit);
        g_tree_insert(labels, g_strdup("container_id"), identity->container_id);
        g_tree_insert(labels, g_strdup("pod"), identity->pod);
        g_tree_insert(labels, g_strdup("namespace"), identity->pod_namespace);
        g_tree_insert(labels, g_strdup("container"), identity->container);
    }
    for (char **extra = options->labels; extra && *extra; extra++) {
        char *equals = strchr(*extra, '=');
        g_tree_insert(labels, g_strndup(*extra, equals - *extra), equals + 1);
    }
    g_autofree char *service = NULL;
    for (char **source = options->service_from; identity && source && *source && !service; source++)
        service = service_from(identity, *source);
    if (service)
        g_tree_insert(labels, g_strdup("service"), service);
    GString *text = g_string_new(NULL);
    g_tree_foreach(labels, append_label, text);
    return g_string_free(text, !text->len);
}
