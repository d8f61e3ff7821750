#include "cli/naming/debug_reader.h"

#include "lib/base/fd.h"
#include "lib/base/memory_limit.h"
#include "lib/symbols/elf_file.h"
#include "lib/trace/bytes.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define PATIENCE_SECONDS 30
#define MAX_CHILD_BYTES (UINT64_C(8) << 30)
#define MAX_OPEN_FILES 256
#define MAX_MESSAGE_BYTES (128 << 10)

/*
 * A question is its kind, a path and an address. An answer is a failure's text, or else NULL and
 * then the build id, or the function, file and line of each name.
 */
typedef enum Question {
    ASK_BUILD_ID,
    ASK_NAMES,
} Question;

struct DebugReader {
    pid_t child; /* 0 if none is running */
    int socket;
    uint8_t message[MAX_MESSAGE_BYTES];
};

static ElfFile *open_file(const char *path, GError **error)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        fail_errno(error, "cannot open it");
    else if (!S_ISREG(status.st_mode))
        fail(error, ERROR_UNSUPPORTED, "not a regular file");
    else
        return elf_file_open(fd, error);
    return NULL;
}

static bool put_build_id(GString *answer, const char *path, GError **error)
{
    g_autoptr(ElfFile) file = open_file(path, error);
    if (!file)
        return false;
    if (!elf_file_build_id(file))
        return fail(error, ERROR_NOT_FOUND, "it has no build id");
    put_string(answer, NULL);
    put_string(answer, elf_file_build_id(file));
    return true;
}

static bool put_names(GString *answer, GHashTable *files, const char *path, uint64_t address,
                      GError **error)
{
    ElfFile *file = g_hash_table_lookup(files, path);
    if (!file) {
        if (!(file = open_file(path, error)))
            return false;
        if (g_hash_table_size(files) == MAX_OPEN_FILES)
            g_hash_table_remove_all(files);
        g_hash_table_insert(files, g_strdup(path), file);
    }
    g_autoptr(GArray) names = elf_file_names(file, address);
    put_string(answer, NULL);
    for (guint i = 0; i < names->len; i++) {
        const CodeName *name = &g_array_index(names, CodeName, i);
        put_string(answer, name->function);
        put_string(answer, name->file);
        put_number(answer, name->line);
    }
    return answer->len <= MAX_MESSAGE_BYTES || fail(error, ERROR_LIMIT, "its names are too long");
}

static bool send_message(int socket, const GString *message)
{
    return TEMP_FAILURE_RETRY(send(socket, message->str, message->len, MSG_NOSIGNAL)) > 0;
}

static bool receive_message(DebugReader *reader, Cursor *message)
{
    ssize_t size =
        TEMP_FAILURE_RETRY(recv(reader->socket, reader->message, sizeof(reader->message), 0));
    *message = (Cursor){reader->message, reader->message + MAX(size, 0)};
    return size > 0;
}

G_GNUC_NORETURN static void run_child(DebugReader *reader)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    memory_limit_growth(RLIMIT_DATA, MAX_CHILD_BYTES, NULL);

    GHashTable *files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)elf_file_free);
    for (Cursor question; receive_message(reader, &question);) {
        Question kind = take_number(&question);
        g_autofree char *path = take_string(&question);
        g_autoptr(GString) answer = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        if (!(kind == ASK_BUILD_ID
                  ? put_build_id(answer, path, &error)
                  : put_names(answer, files, path, take_number(&question), &error)))
            put_string(g_string_truncate(answer, 0), error->message);
        send_message(reader->socket, answer);
    }
    _exit(0);
}

static bool start_child(DebugReader *reader, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket for its reader");
    AUTO_FD int own_end = ends[0];
    AUTO_FD int child_end = ends[1];
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(own_end, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

    pid_t child = fork();
    if (child < 0)
        return fail_errno(error, "cannot start its reader");
    if (child == 0) {
        fd_close(&own_end);
        reader->socket = child_end;
        run_child(reader);
    }
    reader->child = child;
    reader->socket = g_steal_fd(&own_end);
    return true;
}

static void stop_child(DebugReader *reader)
{
    if (!reader->child)
        return;
    kill(reader->child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(reader->child, NULL, 0));
    fd_close(&reader->socket);
    reader->child = 0;
}

static bool ask(DebugReader *reader, Question kind, const char *path, uint64_t address,
                Cursor *answer, GError **error)
{
    if (!reader->child && !start_child(reader, error))
        return false;
    g_autoptr(GString) question = g_string_new(NULL);
    put_number(question, kind);
    put_string(question, path);
    put_number(question, address);

    errno = 0;
    if (!send_message(reader->socket, question) || !receive_message(reader, answer)) {
        bool timed_out = errno == EAGAIN;
        stop_child(reader);
        return timed_out
                   ? fail(error, ERROR_LIMIT, "reading it took over %d s", PATIENCE_SECONDS)
                   : fail(error, ERROR_CORRUPT, "it crashed its reader, so it may be corrupt");
    }
    g_autofree char *failure = take_string(answer);
    return !failure || fail(error, ERROR_FAILED, "%s", failure);
}

DebugReader *debug_reader_new(void)
{
    return g_new0(DebugReader, 1);
}

void debug_reader_free(DebugReader *reader)
{
    if (reader)
        stop_child(reader);
    g_free(reader);
}

char *debug_reader_build_id(DebugReader *reader, const char *path, GError **error)
{
    Cursor answer = {0};
    return ask(reader, ASK_BUILD_ID, path, 0, &answer, error) ? take_string(&answer) : NULL;
}

GArray *debug_reader_names(DebugReader *reader, const char *path, uint64_t address, GError **error)
{
    Cursor answer = {0};
    if (!ask(reader, ASK_NAMES, path, address, &answer, error))
        return NULL;
    GArray *names = code_names_new();
    do {
        CodeName name;
        name.function = take_string(&answer);
        name.file = take_string(&answer);
        name.line = take_at_most(&answer, UINT32_MAX);
        g_array_append_val(names, name);
    } while (cursor_left(&answer));
    return names;
}
