/* The C and C++ libraries, and the common allocators. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_CONNECT, IN_USER, "getaddrinfo getnameinfo gethostby*",
     .reason = {"It was a name lookup, which waited for the resolver."}},
    {WAIT_LOCK, IN_USER,
     "*pthread_mutex_*lock* *pthread_rwlock_*lock* __lll_lock_wait* __cxa_guard_acquire"},
    {WAIT_LOCK, IN_USER, "__lockfile __lock flockfile"},
    /* A stripped musl does not name its locks, but stdio and the heap have no other futexes. */
    {WAIT_LOCK, IN_USER,
     "vfprintf fprintf printf puts fputs fputc putc putchar fwrite fflush fclose fgets fread "
     "getdelim "
     "malloc calloc realloc free",
     .needs = TRAIT_FUTEX},
    {WAIT_CHILD, IN_USER, "*pthread_*join* std::thread::join"},
    {WAIT_WORK, IN_USER, "*pthread_cond_*wait* sem_*wait __new_sem_wait*"},
    {TRAIT_RUNTIME_LOCK, IN_USER, "*malloc* *_int_free*"},
    /* jemalloc's and TCMalloc's purging, and glibc's helper for timers. */
    {TRAIT_BACKGROUND, IN_USER,
     "background_thread_entry *MallocExtension*ProcessBackgroundActions "
     "timer_helper_thread"},
    {0},
};

const RuntimeTable libc_functions = {
    .rules = rules,
    .own_functions =
        "__|_IO_|pthread_|lll_|futex_|sem_|std::|(?:void|bool|int) std::|"
        /* Digests keep no modules, so libc's usual entry points are named too. */
        "(?:syscall|f?sync|fdatasync|msync|p?(?:read|write)v?(?:64)?|open(?:at)?(?:64)?|close|"
        "flock|fcntl(?:64)?|send(?:to|msg)?|recv(?:from|msg)?|connect|(?:clock_nano|nano|u)?sleep|"
        "epoll_p?wait|p?poll|f(?:write|read|flush)|new_do_write|start_thread|clone3?|_start|"
        /* Those of musl, for a program that has it linked in. */
        "sccp|locking_(?:get|put)c|printf_core|v?f?printf|f?puts|f?putc|flockfile)$",
    .own_modules =
        "libc.so* libc-*.so libc.musl-* libpthread* ld-*.so* libstdc++* libgcc_s* [vdso]",
};
