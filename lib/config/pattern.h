/* The limit on a pattern of functions or probes, which options check and the worker relies on. */
#pragma once

#define MAX_PATTERN_BYTES 256
