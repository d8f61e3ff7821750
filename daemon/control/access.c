#include "daemon/control/access.h"

#include "lib/base/clock.h"
#include "lib/base/units.h"

#include <inttypes.h>

#define MAX_USER_MEMORY_BYTES (UINT64_C(16) << 20)
#define MAX_USER_TRIGGERS 4
#define MIN_USER_DEBOUNCE_NS (10 * NS_PER_S)
#define MAX_USER_LOOK_FORWARD_NS (10 * NS_PER_S)
#define MAX_ATTACHES_A_MINUTE 30

typedef struct Allowance {
    uint64_t minute_start_ns;
    unsigned used;
} Allowance;

uid_t access_owner(const Service *service, const char *name)
{
    const Session *session = service_find(service, name);
    return session ? session->owner.uid : 0;
}

bool access_may_see(const Service *service, User user, const char *name)
{
    return user.uid == 0 || user.uid == access_owner(service, name);
}

bool access_check_freq(const Service *service, User user, uint64_t freq, GError **error)
{
    uint64_t most = service->config->daemon.max_user_freq;
    return user.uid == 0 || freq <= most ||
           fail(error, ERROR_LIMIT, "only root may sample faster than %" PRIu64 " Hz; lower --freq",
                most);
}

static bool check_session_count(const Service *service, User user, GError **error)
{
    uint64_t count = 0, most = service->config->daemon.max_user_sessions;
    for (guint i = 0; i < service->sessions->len; i++) {
        const Session *session = service->sessions->pdata[i];
        count += session_is_live(session) && session->owner.uid == user.uid;
    }
    return count < most || fail(error, ERROR_LIMIT,
                                "a user may have %" PRIu64 " sessions at once; detach one", most);
}

static bool check_pace(Service *service, User user, GError **error)
{
    Allowance *allowance =
        g_hash_table_lookup(service->attach_allowances, GUINT_TO_POINTER(user.uid));
    if (!allowance) {
        allowance = g_new0(Allowance, 1);
        g_hash_table_insert(service->attach_allowances, GUINT_TO_POINTER(user.uid), allowance);
    }
    uint64_t now_ns = monotonic_ns();
    if (now_ns - allowance->minute_start_ns >= 60 * NS_PER_S)
        *allowance = (Allowance){.minute_start_ns = now_ns};
    return ++allowance->used <= MAX_ATTACHES_A_MINUTE ||
           fail(error, ERROR_LIMIT, "a user may attach %d times a minute; try again shortly",
                MAX_ATTACHES_A_MINUTE);
}

bool access_check_attach(Service *service, User user, const SessionOptions *options, GError **error)
{
    if (service->context.forbids_probes && session_options_need_probes(options))
        return fail(error, ERROR_DENIED,
                    "the config of this dial9d has forbid-probes, so it puts no uprobes into "
                    "processes; leave out the options that need them");
    if (user.uid == 0)
        return true;
    if (!capture_check_unprivileged(options, error))
        return false;
    if (options->in_memory_bytes > MAX_USER_MEMORY_BYTES)
        return fail(error, ERROR_LIMIT, "only root may keep more than %s in memory",
                    size_text(MAX_USER_MEMORY_BYTES).text);
    if (options->triggers && (g_strv_length(options->triggers) > MAX_USER_TRIGGERS ||
                              options->debounce_ns < MIN_USER_DEBOUNCE_NS ||
                              options->look_forward_ns > MAX_USER_LOOK_FORWARD_NS))
        return fail(error, ERROR_LIMIT,
                    "only root may have more than %d triggers, a --debounce under %s or a "
                    "--look-forward over %s",
                    MAX_USER_TRIGGERS, duration_text(MIN_USER_DEBOUNCE_NS).text,
                    duration_text(MAX_USER_LOOK_FORWARD_NS).text);
    return access_check_freq(service, user, options->freq, error) &&
           check_session_count(service, user, error) && check_pace(service, user, error);
}
