/* Reads a hit as the next daemon does. What is accepted must be safe in a path, and survive a trip.
 */
#include "daemon/triggers/trigger_hit.h"
#include "lib/protocol.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(Cursor input)
{
    g_autoptr(json_t) note = json_loadb((const char *)input.next, cursor_left(&input), 0, NULL);
    TriggerHit hit, again;
    if (!trigger_hit_parse(note, &hit))
        return;
    g_assert_null(strchr(hit.session, '/'));
    g_assert_null(strchr(hit.rule, '/'));
    g_autoptr(json_t) written = trigger_hit_json(&hit);
    g_assert_true(trigger_hit_parse(written, &again));
    g_assert_cmpint(again.wall_ns, ==, hit.wall_ns);
    g_autoptr(json_t) rewritten = trigger_hit_json(&again);
    g_assert_true(json_equal(written, rewritten));
    trigger_hit_clear(&hit);
    trigger_hit_clear(&again);
}

void fuzz_set_up(void)
{
    TriggerHit hit = {"redis", 7, "stall>100ms", "a reason", 1, 2, 3, 1798207387123456789, 4};
    g_autoptr(json_t) note = trigger_hit_json(&hit);
    g_autofree char *text = json_dumps(note, 0);
    fuzz_add_seed(g_string_new(text));
}
