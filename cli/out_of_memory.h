/* Turns running out of memory, at which GLib aborts, into an error that says what to do. */
#pragma once

void out_of_memory_catch(void);
