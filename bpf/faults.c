/*
 * Samples the growth of resident memory. A count of faults would not do, since one may map a huge
 * page, a run of a file's pages, or nothing new. So this follows the kernel's own count of a
 * process's pages. That moves in batches, and a batch goes to the stack whose page completes it.
 */

#include "bpf/copy.h"

/* Smaller steps are sampled, and then stand for this many pages. */
#define PAGES_PER_SAMPLE 32

#define RESIDENT_KINDS 4
#define SWAPPED_KIND 2
#define MAX_ADDRESS_SPACES 16384

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_counter {
    __s64 count;
};

struct mm_struct___per_cpu {
    struct percpu_counter rss_stat[RESIDENT_KINDS];
};

/* Linux 6.1 batches by thread rather than by CPU. */
struct mm_rss_stat {
    struct {
        __s64 counter;
    } count[RESIDENT_KINDS];
};

struct mm_struct___per_thread {
    struct mm_rss_stat rss_stat;
};

struct task_rss_stat {
    int events;
    int count[RESIDENT_KINDS];
};

struct task_struct___per_thread {
    struct task_rss_stat rss_stat;
};

#pragma clang attribute pop

#define FAULTS_PER_THREAD_BATCH 64

struct residence {
    __s64 pages[RESIDENT_KINDS];
};

/* By the address of an mm_struct: its counts when they last changed. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_ADDRESS_SPACES);
    __type(key, __u64);
    __type(value, struct residence);
} fault_residences SEC(".maps");

static __always_inline bool batches_by_thread(void)
{
    return bpf_core_field_exists(struct task_struct___per_thread, rss_stat);
}

static __always_inline __s64 read_pages(const struct mm_struct *mm, __u32 kind)
{
    const void *address;
    if (batches_by_thread())
        address = (const __s64 *)&((const struct mm_struct___per_thread *)mm)->rss_stat + kind;
    else
        address = (const void *)&((const struct mm_struct___per_cpu *)mm)->rss_stat[0].count +
                  kind * bpf_core_type_size(struct percpu_counter);
    __s64 pages = 0;
    bpf_probe_read_kernel(&pages, sizeof pages, address);
    return pages;
}

/* An unmapping hands in the thread's unfinished batch, though it caused none of those faults. */
static __always_inline bool is_early_batch(const struct task_struct *task, __u32 kind, __s64 pages)
{
    if (!batches_by_thread())
        return false;
    struct {
        int events;
        int count[RESIDENT_KINDS];
    } batch;
    bpf_core_read(&batch, sizeof batch, &((const struct task_struct___per_thread *)task)->rss_stat);
    return batch.events <= FAULTS_PER_THREAD_BATCH + 1 && batch.count[kind] == pages;
}

static __always_inline void start_following(const struct mm_struct *mm, const __u64 *key)
{
    struct residence residence;
    for (__u32 kind = 0; kind < RESIDENT_KINDS; kind++)
        residence.pages[kind] = read_pages(mm, kind);
    bpf_map_update_elem(&fault_residences, key, &residence, BPF_NOEXIST);
}

static __always_inline void sample_growth(struct task_struct *task, const struct target *target,
                                          __u64 pages)
{
    struct hook hook;
    if (bpf_get_prandom_u32() % PAGES_PER_SAMPLE >= pages || !hook_begin_unguarded(&hook))
        return;
    struct weighted_record record = {
        .header = header_of(&hook, RECORD_FAULT, target->tid, 0),
        .stacks.user = send_user_copy(&hook, task, target, REASON_SAMPLE, STACK_NONE),
        .amount = (pages > PAGES_PER_SAMPLE ? pages : PAGES_PER_SAMPLE) * settings.page_bytes,
    };
    send_event(&hook, &record, sizeof record, 1);
    hook_end(&hook);
}

/* Changes by others, such as reclaim, are noted too, or the next fault would be charged them. */
SEC("?tp_btf/rss_stat")
int BPF_PROG(fault_on_count, struct mm_struct *counted, int member)
{
    __u64 kind = (__u32)member, key;
    barrier_var(kind);
    if (kind >= RESIDENT_KINDS || kind == SWAPPED_KIND)
        return 0;
    bpf_probe_read_kernel(&key, sizeof key, &counted); /* the verifier allows sums on this */
    const struct mm_struct *mm = (const void *)key;
    struct task_struct *task = bpf_get_current_task_btf();
    const struct target *target = target_of(task);
    bool is_own =
        wants(target, TARGET_FAULTS) && BPF_CORE_READ(task, mm) == mm && has_user_stack(task);

    struct residence *residence = bpf_map_lookup_elem(&fault_residences, &key);
    if (!residence) {
        if (is_own)
            start_following(mm, &key);
        return 0;
    }
    __s64 *noted = &residence->pages[kind];
    __s64 before = *(volatile __s64 *)noted, now = read_pages(mm, kind);
    /* Of threads that see one change, only one takes it. */
    if (now == before || __sync_val_compare_and_swap(noted, before, now) != before)
        return 0;
    if (is_own && target && now > before && !is_early_batch(task, kind, now - before))
        sample_growth(task, target, now - before);
    return 0;
}
