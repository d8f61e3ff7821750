/* The types that the BPF programs and the daemon share. */
#pragma once

#include "lib/arch/arch.h"
#include "lib/arch/probe_argument.h"

#include <linux/types.h>

#define NAME_BYTES 16

/* Fixed before the programs load. */
struct settings {
    __u64 ring_bytes;
    __s64 preempt_count_offset; /* for read_preempt_count(); 0 if it cannot be found */
    __u32 iterator_scratch;     /* the index, after every CPU's, of the iterator's scratch space */
    __u32 daemon_pid;
    __u32 page_bytes;
    __u32 chain_count; /* of the table of signatures */
    __u32 cross_check; /* also copy each stack that is recognised */
};

/* A cache-line pair for each CPU, which the daemon reads through a mapping. */
struct cpu_state {
    __u64 busy_since_ns;      /* the time of a record that is on its way to the ring, or 0 */
    __u64 unguarded_since_ns; /* the same, for hook_begin_unguarded() */
    __u64 preempt_count_address;
    __u64 pointer; /* see as_number() */
    __u64 hits[2]; /* by enum stack_side */
    __u64 misses[2];
    __u64 hook_count;
    __u64 hook_ns; /* estimated by timing some of them */
    __u64 lost_events;
    __u64 lost_first_ns; /* of the first loss after lost_seen */
    __u64 lost_last_ns;
    __u64 lost_seen;    /* written by the daemon */
    __u64 lost_changes; /* births, execs, renames and exits among the losses */
} __attribute__((aligned(128)));

/* Targets */

enum target_flag {
    TARGET_KNOWN = 1 << 0,    /* report its threads, execs, renames and exit */
    TARGET_CHILDREN = 1 << 1, /* its children become targets */
    TARGET_SAMPLES = 1 << 2,
    TARGET_TIMELINE = 1 << 3,         /* switches and wakeups */
    TARGET_EVERY_WAIT_STACK = 1 << 4, /* or else, of short waits, one in SHORT_WAIT_WEIGHT */
    TARGET_PREEMPTION_STACKS = 1 << 5,
    TARGET_DEFAULTS = (1 << 6) - 1,

    /* Each optional source has one of the bits of TARGET_SOURCES. */
    TARGET_SOURCES = 0xffff << 8,
    TARGET_PERF_SAMPLES = 1 << 8,
    TARGET_FAULTS = 1 << 9,
    TARGET_INTERRUPTS = 1 << 10,
    TARGET_HEAP = 1 << 11,
    TARGET_PROBES = 1 << 12,
};

#define SHORT_WAIT_WEIGHT 16

/* What the daemon needs to hear of at once, of processes that may not be targets. */
enum watch_flag {
    WATCH_PROCESSES = 1 << 0, /* execs, renames and moves between cgroups */
    WATCH_FORKS = 1 << 1,
    WATCH_CHILDREN = 1 << 2, /* of targets: a child lacks its uprobes until the daemon knows it */
};

struct target_mode {
    __u64 waker_stacks_after_ns;
    __u64 flags;
};

/* Address space ids start here, above every id of a signature node. */
#define FIRST_SPACE (1ULL << 32)

/* What the `mark` iterator does to each thread of one process. */
struct mark_request {
    struct target_mode mode; /* no flags: stop being a target */
    __u64 born_ns;           /* of the process, so that a PID's next owner is left alone; 0: any */
    __u64 space;             /* for threads that are not targets yet */
};

/* A target thread, as `mark` lists it and as births, execs and renames report it. */
struct thread_identity {
    __u32 tid;
    __u32 pid;
    __u64 born_ns;
    __u64 process_born_ns;
    __u64 space;
    struct target_mode mode;
    char name[NAME_BYTES];
};

/* Ring records */

/* Their order means nothing. A RecordLayout in the daemon gives each one's size. */
enum record_kind {
    RECORD_SWITCH,
    RECORD_WAKEUP,
    RECORD_SAMPLE,
    RECORD_FOUND,
    RECORD_CALL,
    RECORD_PERF_SAMPLE,
    RECORD_FAULT,
    RECORD_HEAP,
    RECORD_INTERRUPT,
    RECORD_CPU_HOLDERS,
    RECORD_NOTICE,    /* tid: a process that may now match a rule */
    RECORD_PRIVILEGE, /* tid: a process whose exec has put it beyond its user's ptrace */
    RECORD_BIRTH,
    RECORD_EXEC,
    RECORD_RENAME,
    RECORD_UNMAPPING,
    RECORD_USDT,
    RECORD_USER_COPY,
    RECORD_KERNEL_COPY,

    /* The daemon makes these itself, and queues them among the others. */
    RECORD_MAPPING,
    RECORD_LOSS,
    RECORD_READING,

    RECORD_KIND_COUNT,
};

struct record_header {
    __u64 time_ns;
    __u8 kind;
    __u8 detail;
    __u16 cpu;
    __u32 tid;
};

/* The values of ThreadState and WakerContext in lib/events/event.h. */
enum {
    STATE_RUNNING = 1,
    STATE_RUNNABLE,
    STATE_SLEEPING,
    STATE_BLOCKED,
    STATE_STOPPED,
    STATE_EXITED
};
enum {
    CONTEXT_TASK,
    CONTEXT_SOFTIRQ,
    CONTEXT_IRQ,
    CONTEXT_UNKNOWN
};

enum stack_side {
    SIDE_KERNEL,
    SIDE_USER
};

/* A stack reference is one of these, the id of a signature, or a ticket that a copy also bears. */
#define STACK_NONE 0
#define STACK_DROPPED 1
#define STACK_SHED 2
#define STACK_TICKET 0x80000000U

struct stack_pair {
    __u32 kernel;
    __u32 user;
};

/* A task that is no target, so that the daemon does not know it by its id. */
struct unrecorded_task {
    __u32 pid;
    char name[NAME_BYTES];
};

#define FATAL_OOM 0xff

/* tid: the thread that leaves; detail: its state. */
struct switch_record {
    struct record_header header;
    struct stack_pair stacks;
    __u32 next_tid;
    __u8 prev_is_target;
    __u8 next_is_target;
    __u8 weight;                       /* how many short waits a sampled stack stands for, or 0 */
    __u8 fatal_signal;                 /* of an exit; FATAL_OOM if the OOM killer sent it */
    struct unrecorded_task unrecorded; /* left off if both tasks are targets, or one is idle */
};

struct waker {
    struct stack_pair stacks;
    __u32 tid;
    struct unrecorded_task unrecorded; /* left off if there is no tid, or it is a target's */
};

/* detail: the waker's context; cpu: where the thread was queued. */
struct wakeup_record {
    struct record_header header;
    struct waker waker;
};

/* RECORD_SAMPLE, and RECORD_FOUND with the state in detail. */
struct stack_record {
    struct record_header header;
    struct stack_pair stacks;
    __u64 unreported_switches; /* since the thread's last sample, for lack of TARGET_TIMELINE */
};

/* A sample that stands for an amount: of a perf event, or of bytes. */
struct weighted_record {
    struct record_header header;
    struct stack_pair stacks;
    __u64 amount;
    __u64 cookie; /* of the perf event; or the serial number of a block of the heap */
};

/* The detail of RECORD_HEAP. */
enum heap_change {
    HEAP_ALLOCATED,
    HEAP_FREED,
    HEAP_UNFOLLOWED, /* a sampled call's return was not seen, or its block could not be noted */
};

/* The tags of an allocator's uprobes. */
enum heap_function {
    HEAP_MALLOC,
    HEAP_CALLOC,
    HEAP_REALLOC,
    HEAP_MEMALIGN,
    HEAP_POSIX_MEMALIGN,
    HEAP_FREE,
};

/* A smaller block is sampled with a chance of its size over this, and then stands for this much. */
#define HEAP_BYTES_PER_SAMPLE (512 << 10)

enum {
    INTERRUPT_TIMER = -1,
    INTERRUPT_CALL = -2
};

/* tid: the thread that the handler wakes; detail: the handler's context. */
struct interrupt_record {
    struct record_header header;
    __u64 start_ns;
    __s32 number;  /* of the softirq or the device's interrupt, or one of the above */
    char name[20]; /* of a device */
};

/* One or more runs of a thread, or short runs of several threads of one process. */
struct cpu_holder {
    __u64 first_ns; /* when the first run began */
    __u64 last_ns;  /* when the last one ended */
    __u64 held_ns;
    __u64 cgroup_id; /* in the unified hierarchy */
    __u32 tid;       /* of the last run; 0 is the idle task */
    __u32 is_shared; /* between several threads */
    struct unrecorded_task task;
};

#define HOLDERS_PER_RECORD 8

/* The detail of RECORD_CPU_HOLDERS: what happens to the waiting thread in `tid`. */
enum wait_change {
    WAIT_GOES_ON, /* there is no tid */
    WAIT_MOVES,   /* to another CPU's queue */
    WAIT_ENDS,
};

/* Who has had the header's CPU since the last such record, while targets were queued there. */
struct holders_record {
    struct record_header header;
    __u64 noted_since_ns; /* no target that is queued there now was so before this */
    __u64 waiting_since_ns;
    __u64 queued_since_ns; /* on this CPU */
    __u64 count;
    struct cpu_holder holders[HOLDERS_PER_RECORD]; /* those past `count` are left off */
};

/* tid: the creator for RECORD_BIRTH, and the id that the thread had before for RECORD_EXEC. */
struct change_record {
    struct record_header header;
    struct thread_identity thread;
    __u32 uid;            /* real, effective and saved alike, or else -1 */
    __u32 is_provisional; /* an exec made it a target, until the daemon has tried its rules */
};

/* Addresses that no longer hold the code that they may have held. tid: the process. */
struct unmapping_record {
    struct record_header header;
    __u64 start;
    __u64 end;
};

/*
 * A uprobe's cookie: the attachment of one file's probes to one process, the site in that file, the
 * session's counter of hits, and a tag of 13 bits that a source chooses for its programs.
 */
#define PROBE_ACCOUNTS 512
#define PROBE_COOKIE(attachment, site, account, tag)                                               \
    ((__u64)(attachment) << 32 | (__u64)(site) << 22 | (account) << 13 | (tag))
#define COOKIE_ATTACHMENT(cookie) ((cookie) >> 32)
#define COOKIE_SITE(cookie) ((cookie) >> 22 & 1023)
#define COOKIE_ACCOUNT(cookie) ((cookie) >> 13 & (PROBE_ACCOUNTS - 1))
#define COOKIE_TAG(cookie) ((cookie)&8191)

#define MULTI_UPROBE_SUFFIX "_multi"

/* At a function's entry, or at one of its exits. */
struct call_record {
    struct record_header header;
    __u64 cookie;
    __u64 sp;
    __u64 return_address;
    __u64 argument; /* the first */
};

struct usdt_record {
    struct record_header header;
    __u64 cookie;
    __u64 values[MAX_PROBE_ARGUMENTS];
    __u8 were_read[(MAX_PROBE_ARGUMENTS + 7) / 8 * 8];
};

/* Why a stack was copied: the detail of a copy. */
enum stack_reason {
    REASON_WAIT,
    REASON_PREEMPTION,
    REASON_WAKER,
    REASON_INTERRUPT, /* a wakeup from one */
    REASON_SAMPLE,
    REASON_FOUND,
};

#define COPY_MAX_BYTES (128 * 1024)
#define COPY_MAX_RUNS 8

/* Room for a struct scratch, in which BPF makes a copy. */
#define SCRATCH_BYTES (COPY_MAX_BYTES + 8192)

struct user_copy {
    struct record_header header;
    __u32 ticket;
    __u32 recognised; /* when cross-checking, the id that a signature gave */
    __u64 space;
    __u64 registers[REGISTER_COUNT];
    __u64 limit; /* where the copy was cut off, or 0 */
    __u32 in_system_call;
    __u32 run_count;
    struct {
        __u64 address;
        __u64 size;
    } runs[COPY_MAX_RUNS];
    __u8 bytes[]; /* the runs, one after another */
};

#define KERNEL_MAX_FRAMES 127
#define KERNEL_COPY_MAX_BYTES 8192

struct kernel_copy {
    struct record_header header;
    __u32 ticket;
    __u32 recognised;
    __u16 frame_count;
    __u16 in_system_call;
    __u32 byte_count;
    __u64 words[]; /* the return addresses, then the stack upward of the program's context */
};

/*
 * Signatures form a tree in a hash table. A node holds words that the stack must have. If it has
 * them, either the node names the stack, or the word in its deciding slot leads to the next node.
 */

/*
 * A user stack's root has the address space as parent and the ip as value. A kernel stack's has one
 * of these, and whether the thread is in a system call. The top of that stack is its frame pointer.
 */
enum {
    ROOT_SWITCH = 1,
    ROOT_WAKING,
    FIRST_NODE_ID
};

struct node_key {
    __u64 parent;
    __u64 value;
};

/* Added to a node's id: the parent, with a value of 0, of the child for any other deciding word. */
#define NODE_OTHERWISE 0x80000000U

#define NODE_SLOTS 33
#define NODE_SHORTCUTS 2
#define WINDOW_BYTES 8192

/* A slot is a multiple of 8 bytes from the node's `need.from`, plus these flags. */
#define SLOT_RELATIVE 1 /* compare the word minus sp */
#define SLOT_REGISTER 2 /* the word is a live register: at 0 the frame pointer, at 8 the link */

/* A check is a slot and the value that it must have, which is extended from 48 bits by its sign. */
#define CHECK(slot, value) ((__u64)(value) << 16 | (slot))
#define CHECK_SLOT(check) ((__u16)(check))
#define CHECK_VALUE(check) ((__u64)((__s64)(check) >> 16))

/* A guess at a child's cell, which saves fetching the head of its chain. 0 is none. */
#define SHORTCUT(cell, value) ((cell) << 8 | shortcut_tag(value))
#define SHORTCUT_CELL(shortcut) ((shortcut) >> 8)
#define SHORTCUT_TAG(shortcut) ((__u8)(shortcut))

/* Bytes of a stack, measured from sp. */
struct extent {
    __s32 from;
    __u32 size;
};

/* A hit among many stacks costs its cache misses, so the first check is in a cell's first line. */
struct signature_node {
    struct node_key key;
    __u32 id; /* its children's parent; in a leaf, the stack's id */
    __u8 is_leaf;
    __u8 count;
    __u16 deciding_slot;
    struct extent need; /* covers this node's slots */
    struct extent read; /* also covers those of the nodes that are likely to follow */
    __u32 shortcuts[NODE_SHORTCUTS];
    __u64 checks[NODE_SLOTS];
};

/*
 * The table is two arrays that the daemon maps: the heads of chains, and their cells. Unlike a hash
 * map's, their lookups are inlined. Cell 0 is never used, and ends a chain.
 */
struct node_cell {
    __u32 version; /* odd while the daemon writes the node */
    __u32 next;
    struct signature_node node;
} __attribute__((aligned(64)));

/* An odd number of cache lines to a cell spreads the cells' first lines over every cache set. */
_Static_assert(sizeof(struct node_cell) / 64 % 2,
               "NODE_SLOTS gives a cell an even number of lines");

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

static inline __u32 node_chain(const struct node_key *key, __u32 chain_count)
{
    return ((key->parent * GOLDEN_RATIO + key->value) * GOLDEN_RATIO >> 32) * chain_count >> 32;
}

/* Never 0. */
static inline __u8 shortcut_tag(__u64 deciding_value)
{
    return deciding_value * GOLDEN_RATIO >> 56 | 1;
}

#define KERNEL_NAME_BYTES 256
