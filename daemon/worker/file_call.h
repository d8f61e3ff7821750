/*
 * Runs system calls on targets' files in other threads, since any of them may never return. A call
 * that sleeps for too long has stalled: its caller goes on without it, and until it returns no
 * other call is made with its key. A key stands for what may hang, such as a filesystem's device.
 */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

typedef struct FileCall FileCall;

/* The key for walks towards a file of that device, which may hang in any filesystem on the way. */
#define LOOKUP_KEY(device) ((uint64_t)(device) | UINT64_C(1) << 63)

typedef struct FileWork {
    uint64_t key;
    void (*run)(void *data); /* on another thread */
    GDestroyNotify free;     /* on the loop, once `run` has returned and nobody needs the data */
    void *data;
} FileWork;

/* `data` is NULL if the call has stalled. The call is over for its caller either way. */
typedef void FileCallEnded(void *context, void *data);

/* `ended` runs once, from the main loop, unless the call is abandoned first. */
FileCall *file_call_start(const FileWork *work, FileCallEnded *ended, void *context);
void file_call_abandon(FileCall *call);

/*
 * For a caller that cannot go on later. It waits for at most 50 ms of the call's sleep, and for one
 * key at most a tenth of the time. On success the data is the caller's again; otherwise it is
 * freed.
 */
bool file_call_wait(const FileWork *work);

bool file_calls_are_stalled(uint64_t key);

/* Closes an open file at once, however many other closes are waiting. Any thread may call it. */
void file_call_close(int *fd);
