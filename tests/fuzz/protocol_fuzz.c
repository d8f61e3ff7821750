/*
 * Sends an input down a control connection, and checks that each reply is a line of JSON. The
 * service has one session on disk. It is stopping, so an attach is checked but records nothing.
 */
#include "daemon/control/commands.h"
#include "lib/base/fd.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

#define NOBODY 65534
#define MAX_INPUT_BYTES (2 * PROTOCOL_MAX_REQUEST_BYTES) /* which a socket takes at once */

static Service service;

static void on_request(G_GNUC_UNUSED void *context, Connection *connection, json_t *request)
{
    commands_run(&service, connection, request);
}

static void on_closed(void *is_open, Connection *connection)
{
    *(bool *)is_open = false;
    connection_free(connection);
}

static GString *converse(Cursor input, uid_t uid)
{
    int pair[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), ==, 0);
    AUTO_FD int client = pair[0];
    size_t size = MIN(cursor_left(&input), MAX_INPUT_BYTES);
    g_assert_cmpint(write(client, input.next, size), ==, size);
    shutdown(client, SHUT_WR);

    bool is_open = true;
    connection_new(pair[1], (struct ucred){getpid(), uid, uid},
                   (ConnectionHandler){on_request, on_closed, &is_open});
    GString *replies = g_string_new(NULL);
    while (is_open) {
        g_main_context_iteration(NULL, true);
        char bytes[4096];
        for (ssize_t count; (count = read(client, bytes, sizeof bytes)) > 0;)
            g_string_append_len(replies, bytes, count);
    }
    return replies;
}

/* Returns how many there are. */
static size_t check_replies(const GString *replies)
{
    size_t count = 0;
    Cursor rest = {(const uint8_t *)replies->str, (const uint8_t *)replies->str + replies->len};
    for (; cursor_left(&rest); count++) {
        const uint8_t *newline = memchr(rest.next, '\n', cursor_left(&rest));
        g_assert_nonnull(newline);
        Cursor line = take_bytes(&rest, newline + 1 - rest.next);
        g_autoptr(json_t) reply = json_loadb((const char *)line.next, cursor_left(&line), 0, NULL);
        const json_t *message = json_object_get(json_object_get(reply, "error"), "message");
        g_assert_true(json_is_true(json_object_get(reply, "ok")) || json_string_length(message));
        take_bytes(&rest, json_integer_value(json_object_get(reply, "bytes")));
    }
    g_assert_false(rest.failed);
    return count;
}

void fuzz_one(Cursor input)
{
    uid_t uid = take_byte(&input) % 2 ? NOBODY : 0;
    size_t size = cursor_left(&input), line_count = 0;
    for (size_t i = 0; i < size; i++)
        line_count += input.next[i] == '\n' || i + 1 == size;
    g_autoptr(GString) replies = converse(input, uid);
    size_t reply_count = check_replies(replies);
    g_assert_true(reply_count == line_count || size > PROTOCOL_MAX_REQUEST_BYTES);
}

static void add_seeds(void)
{
    static const char *const requests[] = {
        "{'version':1,'command':'status'}\n{'command':'list','snapshots':true}\n",
        "{'command':'read','session':'kept','last_ns':1000}\n",
        "{'command':'set','session':'kept','freq':9}",
        "{'command':'pause','pid':1}\n{'command':'resume','session':'kept'}\n{'command':'detach'}",
        "{'command':'attach','pids':[1],'session':'a','duration_ns':1000000,'no_children':true}",
        "{'command':'attach','name':'a*','labels':['a=b'],'service_from':['unit']}",
        "{'command':'attach','unit':'a.service','triggers':['stall>1.5ms','oom'],'debounce_ns':1}",
        "{'command':'attach','cgroup':'/a/*','max_overhead':0.5,'in_memory_bytes':1048576}",
        "{'command':'attach','container':'0123456789abcdef','look_back_ns':1,'all':false}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        GString *seed = g_string_new(requests[i]);
        g_strdelimit(seed->str, "'", '"');
        fuzz_add_seed(g_string_prepend_c(seed, 0));
    }
}

static void keep_session(void)
{
    g_autofree char *golden = NULL;
    size_t size;
    g_assert_true(g_file_get_contents("tests/golden/v1.d9", &golden, &size, NULL));
    g_mkdir_with_parents(fuzz_scratch_path("sessions/kept"), 0700);
    g_assert_true(g_file_set_contents(fuzz_scratch_path("sessions/kept/0000000001.d9"), golden,
                                      (gssize)size, NULL));
}

/* service_new() would load the BPF programs. */
void fuzz_set_up(void)
{
    keep_session();
    Store *store = store_open(fuzz_scratch_path(""), NULL);
    Config *config = config_load("/dev/null", NULL, NULL);
    config->daemon.max_age_ns = config->daemon.digest_age_ns = INT64_MAX;
    service = (Service){
        .context = {.store = store,
                    .states = state_dir_new(fuzz_scratch_path("state"), "state"),
                    .snapshots = snapshots_open(store, config->daemon.max_snapshot_bytes, NULL)},
        .sessions = g_ptr_array_new(),
        .is_stopping = true,
    };
    service_set_config(&service, config);
    g_assert_nonnull(store_find(store, "kept"));
    add_seeds();
}
