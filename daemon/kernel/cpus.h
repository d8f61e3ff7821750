/* The kernel's sets of CPUs. A virtual machine may have far more possible ones than it has got. */
#pragma once

#include <glib.h>

/* The numbers in /sys/devices/system/cpu/SET. If that cannot be read, all below `possible`. */
GArray *cpus_read(const char *set, unsigned possible);

/* Of a list like "0-3,8", those below `possible`. NULL if it is no such list. */
GArray *cpus_parse(const char *list, unsigned possible);
