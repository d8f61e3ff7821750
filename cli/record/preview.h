/*
 * Shows the daemon what a held command is about to run, so that probes are in place for its first
 * instruction: its program and libraries are mapped here, before the fork, and are never run.
 */
#pragma once

#include <stddef.h>

typedef struct Preview {
    char *start;
    size_t size;
} Preview;

/* A library that cannot be found now is probed a moment after the command maps it. */
Preview preview_map(const char *program);
void preview_unmap(const Preview *preview);
