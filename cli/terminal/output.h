/* Results go to stdout, through stdio, and messages to stderr. */
#pragma once

#include "lib/base/error.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* main() calls these two. A failed write to stdout is an error, unless its reader has gone. */
void output_start(void);
bool output_finish(GError **error);

/* Whether nothing more can reach stdout. A long listing then stops, and returns true. */
bool output_is_closed(void);

/* One line on stderr, made printable. */
void output_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
void output_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);

typedef enum Style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_WARNING,
} Style;

/* The escape sequence for a style: "" unless stdout is a terminal that wants colour. */
const char *output_style(Style style);

/* One line on stdout, made printable. */
void output_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A blank line, then a bold one, made printable. */
void output_heading(const char *format, ...) G_GNUC_PRINTF(1, 2);

void output_json(const json_t *value); /* indented */
void output_json_line(const json_t *value);
void output_json_line_to(FILE *stream, const json_t *value);

/* 1204311 as "1,204,311". Returned by value, like UnitText. */
typedef struct CountText {
    char text[28];
} CountText;

CountText count_text(uint64_t count);

/* What printf would print, made printable. */
char *printable_vformat(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);
