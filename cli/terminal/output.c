#include "cli/terminal/output.h"

#include "lib/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define JSON_FLAGS (JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

static void do_nothing(G_GNUC_UNUSED int number)
{
}

/*
 * The signal handler and the placeholder descriptors vanish at an exec, so a program that a command
 * runs sees neither.
 */
void output_start(void)
{
    if (signal(SIGPIPE, do_nothing) == SIG_IGN)
        signal(SIGPIPE, SIG_IGN);

    /*
     * Fill closed standard descriptors, or a socket or a trace could become stdout and be printed
     * to.
     */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static bool reader_has_gone(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

bool output_finish(GError **error)
{
    bool flushed = fflush(stdout) == 0;
    if (!ferror(stdout) || reader_has_gone())
        return true;
    if (!flushed)
        return fail_errno(error, "cannot write to standard output");
    /* stdio does not keep the reason for an earlier failure. */
    return fail(error, ERROR_FAILED, "cannot write to standard output; is its disk full?");
}

bool output_is_closed(void)
{
    return ferror_unlocked(stdout);
}

char *printable_vformat(const char *format, va_list arguments)
{
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    return text_printable(bytes);
}

G_GNUC_PRINTF(2, 0)
static void print_message(const char *prefix, const char *format, va_list arguments)
{
    g_autofree char *text = printable_vformat(format, arguments);
    fflush(stdout); /* keeps the order when both streams go to one place */
    fprintf(stderr, "dial9ctl: %s%s\n", prefix, text);
}

void output_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message("", format, arguments);
    va_end(arguments);
}

void output_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message("warning: ", format, arguments);
    va_end(arguments);
}

const char *output_style(Style style)
{
    static const char *const escapes[] = {
        [STYLE_PLAIN] = "\033[0m",
        [STYLE_BOLD] = "\033[1m",
        [STYLE_DIM] = "\033[2m",
        [STYLE_WARNING] = "\033[33m",
    };
    const char *no_color = g_getenv("NO_COLOR");
    bool refused = (no_color && *no_color) || g_strcmp0(g_getenv("TERM"), "dumb") == 0;
    return !refused && isatty(STDOUT_FILENO) ? escapes[style] : "";
}

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = printable_vformat(format, arguments);
    va_end(arguments);
    puts(text);
}

void output_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = printable_vformat(format, arguments);
    va_end(arguments);
    printf("\n%s%s%s\n", output_style(STYLE_BOLD), text, output_style(STYLE_PLAIN));
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_FLAGS | JSON_INDENT(2));
    putchar('\n');
}

void output_json_line(const json_t *value)
{
    output_json_line_to(stdout, value);
}

void output_json_line_to(FILE *stream, const json_t *value)
{
    json_dumpf(value, stream, JSON_FLAGS | JSON_COMPACT);
    fputc('\n', stream);
}

CountText count_text(uint64_t count)
{
    char digits[21];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    CountText result = {0};
    char *next = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return result;
}
