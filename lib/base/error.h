/* The one error domain. A message says what failed, why, and what to do about it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DIAL9_ERROR dial9_error_quark()

typedef enum ErrorCode {
    ERROR_FAILED,
    ERROR_USAGE, /* the request is malformed; a command exits with 2 */
    ERROR_NOT_FOUND,
    ERROR_DENIED,
    ERROR_UNSUPPORTED,
    ERROR_LIMIT,
    ERROR_CORRUPT,
} ErrorCode;

GQuark dial9_error_quark(void);

/* Sets the error and returns false, for `return fail(...)`. */
bool fail(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Like fail(), with ": " and the text of errno appended, and a code that follows from errno. */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
