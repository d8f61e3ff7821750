/* How output names a frame. */
#pragma once

#include "lib/events/model.h"

/* As raw bytes: `function`, `function_[k]` or `module+0xOFFSET`. */
char *frame_name(const TraceFrame *frame);

/*
 * Printable, and if it is long then with `<...>` for its template or generic arguments, which would
 * push the function's own name off the line.
 */
char *abridged_name(const char *name);

/* Appends `before`, and then the frame's abridged name. */
void append_frame_name(GString *text, const char *before, const TraceFrame *frame);
