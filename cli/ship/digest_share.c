#include "cli/ship/digest_share.h"

static void share_free(void *data)
{
    Share *share = data;
    g_ptr_array_unref(share->digest.threads);
    g_ptr_array_unref(share->digest.totals);
    stall_list_clear(&share->digest.finished_stalls);
    stall_list_clear(&share->digest.unfinished_stalls);
    g_free(share);
}

static Digest *share_of(GPtrArray *shares, const Digest *whole, const TraceThread *thread)
{
    const TraceProcess *process = thread->process;
    for (guint i = 0; i < shares->len; i++) {
        Share *share = shares->pdata[i];
        if (share->process->is_copy == process->is_copy &&
            g_strcmp0(share->process->labels, process->labels) == 0)
            return &share->digest;
    }
    Share *share = g_new(Share, 1);
    share->process = process;
    share->digest = (Digest){
        .start_ns = whole->start_ns,
        .end_ns = whole->end_ns,
        .threads = g_ptr_array_new(),
        .totals = g_ptr_array_new(),
        .incidents = whole->incidents,
        .finished_stalls = stall_list_make(whole->finished_stalls.limit),
        .unfinished_stalls = stall_list_make(whole->unfinished_stalls.limit),
    };
    g_ptr_array_add(shares, share);
    return &share->digest;
}

static void share_stalls(GPtrArray *shares, const Digest *whole, const StallList *list)
{
    for (guint i = 0; i < list->stalls->len; i++)
        digest_add_stall(share_of(shares, whole, stall_at(list, i)->interval.thread),
                         stall_at(list, i));
}

GPtrArray *digest_shares(const Digest *digest)
{
    GPtrArray *shares = g_ptr_array_new_with_free_func(share_free);
    for (guint i = 0; i < digest->threads->len; i++) {
        DigestThread *row = digest->threads->pdata[i];
        g_ptr_array_add(share_of(shares, digest, row->thread)->threads, row);
    }
    for (guint i = 0; i < digest->totals->len; i++) {
        DigestTotal *total = digest->totals->pdata[i];
        g_ptr_array_add(share_of(shares, digest, total->thread)->totals, total);
    }
    share_stalls(shares, digest, &digest->finished_stalls);
    share_stalls(shares, digest, &digest->unfinished_stalls);
    return shares;
}

void share_find(Share *share, const ShipFile *file,
                void (*found)(void *context, const Finding *finding), void *context)
{
    TraceWindow window = {share->digest.start_ns, share->digest.end_ns};
    TraceSegment segment = {
        .start_ns = window.since_ns, .end_ns = window.until_ns, .is_digest = true};
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(TraceSegment));
    g_array_append_val(segments, segment);
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(ClockSpan));
    g_array_append_vals(spans, &(ClockSpan){.wall_offset_ns = file->wall_offset_ns}, 1);
    TraceReader reader = {.name = file->session,
                          .segments = segments,
                          .classifier = file->classifier,
                          .clock = {spans, window.until_ns},
                          .start_ns = window.since_ns,
                          .end_ns = window.until_ns};

    g_autoptr(Findings) findings = findings_new(&reader, window);
    TraceConsumer consumer = findings_consumer(findings);
    for (const TraceConsumer *each = &consumer; each; each = each->next)
        each->digest(each->context, &segment, &share->digest);
    const GPtrArray *list = findings_finish(findings);
    for (guint i = 0; i < list->len; i++)
        found(context, list->pdata[i]);
}
