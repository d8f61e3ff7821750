#include "lib/digest/digest_turns.h"

DigestTurns *digest_turns_prepend(DigestTurns **list, const TraceTopic *role)
{
    DigestTurns *turns = g_new0(DigestTurns, 1);
    turns->next = *list;
    turns->role = trace_ref(role);
    return *list = turns;
}

void digest_turns_free(DigestTurns *list)
{
    while (list) {
        g_autofree DigestTurns *first = list;
        trace_unref(first->role);
        list = first->next;
    }
}

void digest_turns_add(DigestTurns *sum, const DigestTurns *turns)
{
    sum->total_ns += turns->total_ns;
    sum->longest_ns = MAX(sum->longest_ns, turns->longest_ns);
    for (unsigned bucket = 0; bucket < DIGEST_TURN_BUCKETS; bucket++)
        sum->buckets[bucket] += turns->buckets[bucket];
}
