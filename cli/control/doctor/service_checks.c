/* Whether the service is set up well, and is recording all that it should. */
#include "cli/client/client.h"
#include "cli/control/doctor/check.h"
#include "lib/base/units.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CONFIG_FIX "correct it as dial9d.conf(5) describes, then run 'sudo systemctl reload dial9d'"

static bool is_denied(const GError *error)
{
    return g_error_matches(error, DIAL9_ERROR, ERROR_DENIED);
}

static Verdict check_config(const Facts *facts)
{
    if (!facts->config && is_denied(facts->config_error))
        return UNCHECKED("%s", facts->config_error->message);
    if (!facts->config)
        return FAILED(CONFIG_FIX, "%s", facts->config_error->message);
    if (facts->config->warnings->len)
        return FAILED(CONFIG_FIX, "%s", (const char *)facts->config->warnings->pdata[0]);
    return PASSED("valid; standing rules: %zu", json_array_size(facts->config->sessions));
}

/* Asks the user database, since this process's own groups were fixed at login. */
static bool has_joined(const struct group *group)
{
    const struct passwd *user = getpwuid(geteuid());
    return user && g_strv_contains((const char *const *)group->gr_mem, user->pw_name);
}

static Verdict check_socket(const Facts *facts)
{
    const char *path = facts->socket_path;
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == EACCES ? FAILED("run this with sudo, or let users enter its directory",
                                        "%s is out of reach", path)
                               : UNCHECKED("there is none at %s", path);
    if (status.st_mode & S_IWOTH)
        return WARNED("restart dial9d, which sets the mode", "every user may connect to %s", path);
    if (eaccess(path, W_OK) == 0)
        return PASSED("you may use %s", path);

    const struct group *group = status.st_mode & S_IWGRP ? getgrgid(status.st_gid) : NULL;
    if (!group)
        return FAILED("run this with sudo; or create the dial9 group, join it and restart dial9d",
                      "only its owner may use %s", path);
    if (has_joined(group))
        return FAILED("log in again", "you joined the group %s after this login", group->gr_name);
    g_autofree char *fix = g_strdup_printf(
        "run this with sudo, or join with 'sudo usermod -aG %s $USER' and log in again",
        group->gr_name);
    return FAILED(fix, "you are not in the group %s, which may use %s", group->gr_name, path);
}

static Verdict check_daemon(const Facts *facts)
{
    if (facts->daemon)
        return PASSED("PID %lld, up %s", json_integer_value(json_object_get(facts->daemon, "pid")),
                      duration_text(reply_count(facts->daemon, "uptime_ns")).text);
    if (is_denied(facts->daemon_error) && eaccess(facts->socket_path, W_OK) < 0)
        return UNCHECKED("needs permission to use the socket");
    const char *configured = facts->config ? facts->config->daemon.socket : NULL;
    if (configured && !g_str_equal(configured, facts->socket_path))
        return FAILED("name that socket with --socket or DIAL9_SOCKET",
                      "no answer on %s, and the config says %s", facts->socket_path, configured);
    const char *message = facts->daemon_error->message;
    return FAILED("see why with 'journalctl -u dial9d', then run 'sudo systemctl restart dial9d'",
                  "%.*s", (int)strcspn(message, ";"), message);
}

static Verdict check_version(const Facts *facts)
{
    const char *version = reply_text(facts->daemon, "version");
    if (!g_str_equal(version, DIAL9_VERSION))
        return FAILED("install both from one release, then run 'sudo systemctl restart dial9d'",
                      "dial9d is %s, but dial9ctl is " DIAL9_VERSION, version);
    return PASSED("%s", version);
}

static Verdict check_reload(const Facts *facts)
{
    const char *problem = reply_text(facts->daemon, "config_error");
    return *problem ? FAILED(CONFIG_FIX, "the old config is in force: %s", problem)
                    : PASSED("none has failed");
}

/* The directory need not exist yet: its nearest existing parent is measured then. */
static bool read_free_bytes(const char *directory, uint64_t *bytes)
{
    g_autofree char *path = g_canonicalize_filename(directory, NULL);
    struct statvfs filesystem;
    while (statvfs(path, &filesystem) < 0) {
        if (errno != ENOENT || g_str_equal(path, "/"))
            return false;
        g_autofree char *child = path;
        path = g_path_get_dirname(child);
    }
    *bytes = filesystem.f_bavail * filesystem.f_frsize;
    return true;
}

static uint64_t unused(uint64_t budget, uint64_t used)
{
    return budget - MIN(budget, used);
}

static Verdict check_disk_space(const Facts *facts)
{
    const json_t *daemon = facts->daemon;
    const DaemonSettings *settings = facts->config ? &facts->config->daemon : NULL;
    if (!daemon && !settings)
        return UNCHECKED("needs the daemon or its config");
    const char *directory = daemon ? reply_text(daemon, "data_dir") : settings->data_directory;
    uint64_t free_bytes;
    if (!read_free_bytes(directory, &free_bytes))
        return UNCHECKED("cannot look at %s: %s", directory, g_strerror(errno));

    uint64_t budget_bytes =
        daemon ? reply_count(daemon, "max_disk_bytes") : settings->max_disk_bytes;
    uint64_t needed_bytes =
        unused(budget_bytes, reply_count(daemon, "disk_bytes")) +
        unused(settings ? settings->max_snapshot_bytes : 0, reply_count(daemon, "snapshot_bytes"));
    /* Only the daemon knows how much of the budgets is on the disk already. */
    Outcome if_short = daemon ? OUTCOME_FAILED : OUTCOME_WARNING;
    bool is_short = free_bytes < needed_bytes;
    return verdict(is_short ? if_short : OUTCOME_OK,
                   is_short ? "free some space, or lower max-disk or max-snapshot-disk" : NULL,
                   "%s is free in %s, and traces may take %s more", size_text(free_bytes).text,
                   directory, size_text(needed_bytes).text);
}

static const char *write_error(const json_t *session)
{
    return json_string_value(json_object_get(session, "error"));
}

/* Names each session that has the problem; NULL if none has. */
static char *find_problems(const Facts *facts, const char *(*problem_of)(const json_t *session))
{
    GString *text = g_string_new(NULL);
    size_t i;
    const json_t *session;
    json_array_foreach (facts->sessions, i, session)
        if (problem_of(session))
            g_string_append_printf(text, "%s%s: %s", text->len ? "; " : "",
                                   reply_text(session, "name"), problem_of(session));
    return g_string_free(text, text->len == 0);
}

static Verdict check_writing(const Facts *facts)
{
    g_autofree char *problems = find_problems(facts, write_error);
    if (problems)
        return FAILED("make room in the data directory, or repair it; writing resumes by itself",
                      "%s", problems);
    return PASSED("no session has a write error");
}

static Verdict check_losses(const Facts *facts)
{
    g_autofree char *losses = reply_losses(facts->daemon);
    if (losses)
        return WARNED(
            "if a count keeps growing: raise ring-size for ring_full, free disk space for "
            "write_failed, and for mappings, late and the stacks record fewer processes or lower "
            "--freq. "
            "No setting changes unreported or skipped_hooks: there the kernel did not run a hook",
            "since the daemon started: %s", losses);
    return PASSED("none");
}

static Verdict check_shedding(const Facts *facts)
{
    g_autofree char *problems = find_problems(facts, reply_shedding);
    if (problems)
        return WARNED("raise the session's max-overhead, or let it record fewer processes", "%s",
                      problems);
    return PASSED("every session has full detail");
}

static Verdict check_notices(const Facts *facts)
{
    g_autoptr(GString) text = g_string_new(NULL);
    size_t i;
    const json_t *notice;
    json_array_foreach (json_object_get(facts->daemon, "notices"), i, notice)
        g_string_append_printf(text, "%s%s", i ? " " : "", json_string_value(notice));
    if (text->len)
        return WARNED("all else is recorded; another kernel may lift this limit", "%s", text->str);
    return PASSED("none");
}

const Check service_checks[] = {
    {"config", check_config},
    {"disk_space", check_disk_space},
    {"socket", check_socket},
    {"daemon", check_daemon},
    {"version", check_version, .needs_daemon = true},
    {"reload", check_reload, .needs_daemon = true},
    {"writing", check_writing, .needs_daemon = true},
    {"losses", check_losses, .needs_daemon = true},
    {"shedding", check_shedding, .needs_daemon = true},
    {"notices", check_notices, .needs_daemon = true},
    {0},
};
