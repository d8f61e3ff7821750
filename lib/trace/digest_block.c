#include "lib/trace/digest_block.h"

#include "lib/stalls/wait_classifier.h"
#include "lib/trace/block.h"

/* Stored in traces, so it only grows. */
typedef enum RecordKind {
    RECORD_COUNTS,
    RECORD_THREAD,
    RECORD_TOTAL,
    RECORD_STALL,
    RECORD_INCIDENT,
    RECORD_TURN, /* the same as RECORD_STALL, which readers take for a single wait */
    RECORD_TURN_LENGTHS,
    RECORD_KIND_COUNT,
} RecordKind;

enum {
    FLAG_ENTRY_SEEN = 1,
    FLAG_FINISHED = 2,
    FLAG_BACKGROUND = 4,
};

typedef struct Encoding {
    const Digest *digest;
    Dictionary *dictionary;
    GString *payload;
    GString *record;
} Encoding;

static void put_id(const Encoding *encoding, const void *object)
{
    put_number(encoding->record, dictionary_id(encoding->dictionary, object));
}

static void put_time(const Encoding *encoding, uint64_t time_ns)
{
    put_number(encoding->record, MAX(encoding->digest->end_ns, time_ns) - time_ns);
}

static void end_record(const Encoding *encoding, RecordKind kind)
{
    put_number(encoding->payload, kind);
    put_section(encoding->payload, encoding->record);
}

static void put_counts(const Encoding *encoding)
{
    const Digest *digest = encoding->digest;
    put_number(encoding->record, digest->threadless_events);
    put_number(encoding->record, digest->incidents.lost_events);
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        put_number(encoding->record, digest->incidents.lists[kind].unlisted);
    end_record(encoding, RECORD_COUNTS);
}

/* A section of indexes and values, without the zeros. */
static void put_array(const Encoding *encoding, const uint64_t *values, size_t length)
{
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (size_t index = 0; index < length; index++) {
        if (!values[index])
            continue;
        put_number(pairs, index);
        put_number(pairs, values[index]);
    }
    put_section(encoding->record, pairs);
}

static void put_thread(const Encoding *encoding, const DigestThread *row)
{
    put_id(encoding, row->thread);
    put_number(encoding->record, row->longest_delay_ns);
    for (size_t i = 0; i < DIGEST_ARRAY_COUNT; i++)
        put_array(encoding, digest_array(row, &digest_arrays[i]), digest_arrays[i].length);
    end_record(encoding, RECORD_THREAD);

    for (const DigestTurns *turns = row->turns; turns; turns = turns->next) {
        put_id(encoding, row->thread);
        put_id(encoding, turns->role);
        put_number(encoding->record, turns->total_ns);
        put_number(encoding->record, turns->longest_ns);
        put_array(encoding, turns->buckets, DIGEST_TURN_BUCKETS);
        end_record(encoding, RECORD_TURN_LENGTHS);
    }
}

static void put_total(const Encoding *encoding, const DigestTotal *total)
{
    put_id(encoding, total->thread);
    put_number(encoding->record, total->state);
    put_id(encoding, total->stack);
    put_number(encoding->record, total->amount_ns);
    put_number(encoding->record, total->count);
    put_number(encoding->record, total->carried);
    put_number(encoding->record, total->longest_ns);
    end_record(encoding, RECORD_TOTAL);
}

static void put_stalls(const Encoding *encoding, const StallList *list)
{
    for (guint i = 0; i < list->stalls->len; i++) {
        const Stall *whole = stall_at(list, i);
        const Interval *stall = &whole->interval;
        put_id(encoding, stall->thread);
        put_number(encoding->record, stall->state);
        put_number(encoding->record, (stall->entry_seen ? FLAG_ENTRY_SEEN : 0) |
                                         (stall->finished ? FLAG_FINISHED : 0) |
                                         (whole->is_background ? FLAG_BACKGROUND : 0));
        put_time(encoding, stall->entered_ns);
        put_time(encoding, stall->end_ns);
        put_number(encoding->record, stall->cpu);
        put_id(encoding, stall->stack);
        put_number(encoding->record, stall->waker_context);
        put_id(encoding, stall->waker);
        put_id(encoding, stall->waker_stack);
        put_number(encoding->record, whole->kind);
        put_number(encoding->record, whole->end_ns - stall->end_ns);
        put_number(encoding->record, whole->usual_ns);
        put_number(encoding->record, whole->lost_ns);
        end_record(encoding, stall_is_stretch(whole) ? RECORD_TURN : RECORD_STALL);
    }
}

static void put_incidents(const Encoding *encoding, IncidentKind kind)
{
    const IncidentList *list = &encoding->digest->incidents.lists[kind];
    for (guint i = 0; i < list->listed->len; i++) {
        const TraceEvent *incident = incident_at(list, i);
        put_number(encoding->record, incident->type);
        put_number(encoding->record, incident->detail);
        put_time(encoding, incident->time_ns);
        put_number(encoding->record, incident->duration_ns);
        put_number(encoding->record, incident->value);
        put_id(encoding, incident->thread);
        end_record(encoding, RECORD_INCIDENT);
    }
}

void digest_encode(const Digest *digest, Dictionary *dictionary, GString *payload)
{
    g_autoptr(GString) record = g_string_new(NULL);
    Encoding encoding = {digest, dictionary, payload, record};
    put_counts(&encoding);
    for (guint i = 0; i < digest->threads->len; i++)
        put_thread(&encoding, digest->threads->pdata[i]);
    for (guint i = 0; i < digest->totals->len; i++)
        put_total(&encoding, digest->totals->pdata[i]);
    put_stalls(&encoding, &digest->finished_stalls);
    put_stalls(&encoding, &digest->unfinished_stalls);
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        put_incidents(&encoding, kind);
}

static uint64_t take_time(Cursor *record, const Digest *digest)
{
    uint64_t age_ns = take_number(record);
    return digest->end_ns - MIN(age_ns, digest->end_ns);
}

/* Each of these returns false if the record is malformed in a way that the cursor does not show. */

static bool take_counts(Cursor *record, G_GNUC_UNUSED const Dictionary *dictionary, Digest *digest)
{
    digest->threadless_events = take_number(record);
    digest->incidents.lost_events = take_number(record);
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        digest->incidents.lists[kind].unlisted = take_number(record);
    return true;
}

static bool take_array(Cursor *record, uint64_t *values, size_t length)
{
    Cursor pairs = take_section(record);
    while (cursor_left(&pairs)) {
        uint64_t index = take_number(&pairs), value = take_number(&pairs);
        if (index < length)
            values[index] += value;
    }
    return !pairs.failed;
}

static bool take_thread(Cursor *record, const Dictionary *dictionary, Digest *digest)
{
    const TraceThread *thread = take_object(record, dictionary, OBJECT_THREAD);
    if (!thread)
        return false;
    DigestThread *row = digest_thread(digest, thread);
    row->longest_delay_ns = take_number(record);
    for (size_t i = 0; i < DIGEST_ARRAY_COUNT; i++) {
        if (!take_array(record, digest_array(row, &digest_arrays[i]), digest_arrays[i].length))
            return false;
    }
    return true;
}

static bool take_turn_lengths(Cursor *record, const Dictionary *dictionary, Digest *digest)
{
    const TraceThread *thread = take_object(record, dictionary, OBJECT_THREAD);
    const TraceTopic *role = take_object(record, dictionary, OBJECT_TOPIC);
    if (!thread || !role)
        return false;
    DigestTurns turns = {.total_ns = take_number(record)};
    turns.longest_ns = take_at_most(record, MAX_TIME_NS);
    if (!take_array(record, turns.buckets, DIGEST_TURN_BUCKETS))
        return false;
    digest_turns_add(digest_turns(digest, digest_thread(digest, thread), role), &turns);
    return true;
}

static bool take_total(Cursor *record, const Dictionary *dictionary, Digest *digest)
{
    const TraceThread *thread = take_object(record, dictionary, OBJECT_THREAD);
    uint64_t state = take_number(record);
    const TraceStack *stack = take_object(record, dictionary, OBJECT_STACK);
    if (!thread || state == THREAD_UNKNOWN || state >= THREAD_EXITED)
        return thread != NULL;
    DigestTotal *total = digest_total(digest, digest_thread(digest, thread), state, stack);
    total->amount_ns += take_number(record);
    total->count += take_number(record);
    total->carried += take_number(record);
    total->longest_ns = take_number(record);
    return true;
}

static bool take_stall(Cursor *record, const Dictionary *dictionary, Digest *digest)
{
    Interval stall = {.thread = take_object(record, dictionary, OBJECT_THREAD)};
    uint64_t state = take_number(record), flags = take_number(record);
    stall.state = state < THREAD_EXITED ? state : THREAD_UNKNOWN;
    stall.entry_seen = flags & FLAG_ENTRY_SEEN;
    stall.finished = flags & FLAG_FINISHED;
    stall.entered_ns = take_time(record, digest);
    stall.end_ns = take_time(record, digest);
    stall.cpu = take_at_most(record, UINT16_MAX);
    stall.stack = take_object(record, dictionary, OBJECT_STACK);
    uint64_t context = take_number(record);
    stall.waker_context = MIN(context, WAKER_UNKNOWN);
    stall.waker = take_object(record, dictionary, OBJECT_THREAD);
    stall.waker_stack = take_object(record, dictionary, OBJECT_STACK);
    if (!stall.thread || stall.end_ns < stall.entered_ns)
        return false;
    stall.wait_kind = wait_kind_of(stall.state, stack_traits(stall.stack));
    stall.is_stall = true;

    Stall whole = stall_of_interval(&stall);
    whole.is_background = flags & FLAG_BACKGROUND;
    uint64_t kind = whole.kind;
    if (cursor_left(record)) {
        kind = take_number(record);
        whole.end_ns += take_at_most(record, digest->end_ns - stall.end_ns);
        whole.usual_ns = take_at_most(record, MAX_TIME_NS);
        whole.lost_ns = take_at_most(record, MAX_TIME_NS);
    }
    if (kind < STALL_KIND_COUNT) {
        whole.kind = kind;
        digest_add_stall(digest, &whole);
    }
    return true;
}

static bool take_incident(Cursor *record, const Dictionary *dictionary, Digest *digest)
{
    uint64_t type = take_number(record), detail = take_number(record);
    if (type >= EVENT_TYPE_COUNT)
        return true;
    const TraceEventLayout *layout = &trace_event_layouts[type];
    TraceEvent incident = {.type = type, .time_ns = take_time(record, digest)};
    if (layout->details)
        incident.detail = detail < layout->details->count ? detail : layout->details->unknown;
    incident.duration_ns = take_at_most(record, MAX_TIME_NS);
    incident.value = take_number(record);
    incident.thread = take_object(record, dictionary, OBJECT_THREAD);
    if (layout->has_thread && !incident.thread)
        return false;
    incidents_append(&digest->incidents, &incident);
    return true;
}

Digest *digest_decode(Cursor payload, const Dictionary *dictionary, uint64_t start_ns,
                      uint64_t end_ns, GError **error)
{
    static bool (*const readers[RECORD_KIND_COUNT])(Cursor *, const Dictionary *, Digest *) = {
        [RECORD_COUNTS] = take_counts,
        [RECORD_THREAD] = take_thread,
        [RECORD_TOTAL] = take_total,
        [RECORD_STALL] = take_stall,
        [RECORD_INCIDENT] = take_incident,
        [RECORD_TURN] = take_stall,
        [RECORD_TURN_LENGTHS] = take_turn_lengths,
    };
    g_autoptr(Digest) digest = digest_new(start_ns);
    digest->end_ns = end_ns;
    while (cursor_left(&payload)) {
        uint64_t kind = take_number(&payload);
        Cursor record = take_section(&payload);
        if ((kind < RECORD_KIND_COUNT && !readers[kind](&record, dictionary, digest)) ||
            record.failed) {
            fail(error, ERROR_CORRUPT, "its digest is malformed");
            return NULL;
        }
    }
    return g_steal_pointer(&digest);
}
