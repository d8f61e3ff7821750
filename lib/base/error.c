#include "lib/base/error.h"

#include <errno.h>

G_DEFINE_QUARK(dial9_error, dial9_error)

bool fail(GError **error, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(DIAL9_ERROR, code, format, arguments));
    va_end(arguments);
    return false;
}

static ErrorCode code_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ESRCH:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERROR_DENIED;
    default:
        return ERROR_FAILED;
    }
}

bool fail_errno(GError **error, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, code_of_errno(number), "%s: %s", what, g_strerror(number));
}
