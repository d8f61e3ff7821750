/* Keeps the bytes that targets and users supply from acting as anything but text. */
#pragma once

#include <jansson.h>

/* A copy that is safe on a terminal or in a log line: valid UTF-8, control characters escaped. */
char *text_printable(const char *bytes);

/* A JSON string, with U+FFFD for bytes that are not UTF-8. NULL becomes JSON null. */
json_t *text_json(const char *bytes);

/* A copy without the white space at its ends, which includes the no-break spaces of pasted text. */
char *text_trimmed(const char *bytes, size_t length);
