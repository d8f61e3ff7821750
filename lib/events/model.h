/*
 * What events refer to: processes, threads, modules, frames, stacks and topics.
 *
 * These objects are immutable, counted and interned, so two are equal exactly when their pointers
 * are. Each *_intern() takes a description on the caller's stack, copies its strings, takes
 * references to the objects that it points to, and returns a new reference. Strings are raw bytes.
 * The tables behind this belong to the process and are not thread-safe.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Stored in traces, so it only grows. */
typedef enum TraceObjectKind {
    OBJECT_PROCESS,
    OBJECT_THREAD,
    OBJECT_MODULE,
    OBJECT_FRAME,
    OBJECT_STACK,
    OBJECT_TOPIC,
    OBJECT_KIND_COUNT,
} TraceObjectKind;

/* The first member of each object. Leave it zero in a description. */
typedef struct TraceObject {
    uint32_t references;
    uint32_t index; /* small, and unique among live objects of one kind: use it to index arrays */
    uint32_t hash;
    uint8_t kind;
} TraceObject;

/* Only for trace_unref(). */
void trace_destroy(TraceObject *object);

/* Both take any object of this header, or NULL. */
static inline void *trace_ref(const void *object)
{
    TraceObject *counted = (TraceObject *)object;
    if (counted)
        counted->references++;
    return counted;
}

static inline void trace_unref(const void *object)
{
    TraceObject *counted = (TraceObject *)object;
    if (counted && G_UNLIKELY(--counted->references == 0))
        trace_destroy(counted);
}

/* For containers that hold references: a GDestroyNotify. */
void trace_release(void *object);

typedef struct TraceProcess {
    TraceObject object;
    uint32_t pid;
    uint64_t born_ns;   /* tells apart two uses of one PID; 0 for a process that is not recorded */
    const char *name;   /* NULL for a process that is not recorded */
    const char *labels; /* "key=value\n" for each label, sorted by key; NULL for none */
    bool is_copy;       /* another session records it too, and answers for it in sums of both */
    const char *cgroup; /* of an unrecorded holder of a CPU, or NULL; a recorded one has a label */
} TraceProcess;

/* A thread under one name. Its identity, which a rename or an exec keeps, is (tid, born_ns). */
typedef struct TraceThread {
    TraceObject object;
    const TraceProcess *process;
    uint32_t tid;     /* 0 is the idle task */
    uint64_t born_ns; /* 0 for a thread that is not recorded */
    const char *name;
} TraceThread;

static inline const char *thread_name(const TraceThread *thread)
{
    return thread->name ? thread->name : "";
}

static inline bool thread_is_recorded(const TraceThread *thread)
{
    return thread && thread->born_ns;
}

/* The path of the module that stands for code which a process has generated. */
#define GENERATED_CODE "[anon]"

typedef struct TraceModule {
    TraceObject object;
    const char *path;     /* as the target saw it; "[vdso]" and the like for what is no file */
    const char *build_id; /* lower-case hex, or NULL */
    const char *problem;  /* why some of its names or unwind rules could not be read, or NULL */
    uint64_t bias;        /* added to a frame's offset, it gives the address in symbols and DWARF */
} TraceModule;

typedef struct TraceFrame {
    TraceObject object;
    const char *function;      /* demangled; NULL if unnamed */
    const TraceModule *module; /* NULL for a kernel frame */
    uint64_t offset;  /* in the module's file, within the calling instruction; 0 in the kernel */
    const char *file; /* source position, or NULL */
    uint32_t line;
    bool inlined; /* into the next frame towards the root, which has the same offset */
} TraceFrame;

/* Why a stack ends where it does. Stored in traces, so it only grows. */
typedef enum TraceStackEnd {
    STACK_WHOLE,
    STACK_CUT_DEPTH,       /* more frames, or more bytes, than the limit */
    STACK_CUT_NO_RULE,     /* the last frame's code has no unwind rule and no frame pointer */
    STACK_CUT_UNREADABLE,  /* a page of the stack was absent */
    STACK_CUT_UNMAPPED,    /* a return address lies in no known mapping */
    STACK_CUT_NO_FILE,     /* the last frame's module could not be read */
    STACK_MISSING_BUDGET,  /* no room for the stack copy. Missing stacks may keep kernel frames. */
    STACK_MISSING_RACE,    /* recognised just as the mappings changed */
    STACK_MISSING_TIMEOUT, /* the worker did not answer in time */
    STACK_CUT_UNKNOWN,     /* what a reader makes of a reason that is newer than itself */
    STACK_MISSING_SHED,    /* not taken, to stay within the cost budget */
    STACK_END_COUNT,
} TraceStackEnd;

typedef struct TraceStack {
    TraceObject object;
    TraceStackEnd end;
    uint32_t depth;
    const TraceFrame *const *frames; /* leaf first, so kernel frames precede user frames */
} TraceStack;

#define TRACE_MAX_DEPTH 4096

/* What an event is about: a function, a probe, a counter or an operator's remark. */
typedef struct TraceTopic {
    TraceObject object;
    const char *name;
    const char *details; /* the text of a JSON array or object, or NULL */
} TraceTopic;

const TraceProcess *trace_process_intern(const TraceProcess *description);
const TraceThread *trace_thread_intern(const TraceThread *description);
const TraceModule *trace_module_intern(const TraceModule *description);
const TraceFrame *trace_frame_intern(const TraceFrame *description);
const TraceStack *trace_stack_intern(const TraceStack *description);
const TraceTopic *trace_topic_intern(const TraceTopic *description);

/* The length of its function, its file and its module's path, found in constant time. */
size_t trace_frame_text_bytes(const TraceFrame *frame);

/* True of NULL too. */
bool trace_stack_is_missing(const TraceStack *stack);

static inline bool trace_stack_is_shed(const TraceStack *stack)
{
    return stack && stack->end == STACK_MISSING_SHED;
}

const char *trace_stack_end_name(TraceStackEnd end);

/* For GLib's tables: threads are the same if their identities are, whatever their names. */
guint trace_thread_identity_hash(const void *thread);
gboolean trace_thread_identity_equal(const void *a, const void *b);
