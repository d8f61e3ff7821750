#include "cli/analysis/stack_names.h"
#include "cli/diff/diff.h"
#include "cli/report/report_data.h"
#include "cli/selection/times.h"
#include "lib/base/text.h"

#include <math.h>

static const char *const side_names[SIDE_COUNT] = {"base", "source"};

static json_t *side_json(const Diff *diff, Side side)
{
    const TraceReader *reader = diff->sources[side];
    const Summary *summary = diff->comparison->summaries[side];
    TraceWindow window = summary->window;
    /* clang-format off */
    json_t *object = json_pack("{s:o, s:I, s:I, s:i, s:I, s:f, s:o, s:b}",
        "name", text_json(reader->name),
        "duration_ns", (json_int_t)(window.until_ns - window.since_ns),
        "recorded_ns", (json_int_t)diff->comparison->recorded_ns[side],
        "threads", (int)MIN(summary->thread_count, INT_MAX),
        "lost_events", (json_int_t)summary->incidents.lost_events,
        "switches_per_s", diff->comparison->switch_rates[side],
        "run_queue_delay", delays_json(&summary->run_queue_delays),
        "from_digests", trace_reader_digested(reader, window).count > 0);
    /* clang-format on */
    json_set_time(object, "start_ns", "time", &reader->clock, window.since_ns);
    json_set_time(object, "end_ns", "end_time", &reader->clock, window.until_ns);
    return object;
}

static void describe_finding(json_t *object, const Diff *diff, const Change *change)
{
    json_object_set_new(object, "kind", json_string(change_finding(change)->kind));
    json_object_set_new(object, "verdict", json_string(change_verdict(change)));
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const Finding *finding = change->findings[side];
        json_object_set_new(object, side_names[side],
                            finding ? finding_json(finding, &diff->sources[side]->clock)
                                    : json_null());
    }
}

static json_t *change_json(const Diff *diff, Aspect aspect, const Change *change)
{
    json_t *object = json_pack(
        "{s:I, s:I, s:I}", "base_ns_per_s", llround(change->rates[SIDE_BASE]), "source_ns_per_s",
        llround(change->rates[SIDE_SOURCE]), "change_ns_per_s", llround(change_amount(change)));
    if (aspect == ASPECT_FINDINGS)
        describe_finding(object, diff, change);
    else
        json_object_set_new(object, "state", json_string(thread_state_name(change->state)));
    if (aspect == ASPECT_THREADS)
        json_object_set_new(object, "name", text_json(change->name));
    if (aspect == ASPECT_WAIT_STACKS)
        json_object_set_new(object, "idle", json_boolean(change->is_idle));
    if (aspect == ASPECT_CPU_STACKS || aspect == ASPECT_WAIT_STACKS)
        json_object_set_new(object, "stack", stack_json(change->stack));
    return object;
}

static json_t *turns_json(const Comparison *comparison)
{
    json_t *array = json_array();
    for (guint i = 0; i < comparison->roles->len; i++) {
        const RoleChange *change = &g_array_index(comparison->roles, RoleChange, i);
        json_t *object = json_pack("{s:o}", "role", text_json(change->role));
        for (Side side = 0; side < SIDE_COUNT; side++)
            json_object_set_new(object, side_names[side],
                                change->lengths[side] ? delays_json(change->lengths[side])
                                                      : json_null());
        json_array_append_new(array, object);
    }
    return array;
}

json_t *diff_json(const Diff *diff)
{
    static const struct {
        const char *field;
        bool is_limited;
    } aspects[ASPECT_COUNT] = {
        [ASPECT_STATES] = {"states"},
        [ASPECT_THREADS] = {"threads"},
        [ASPECT_CPU_STACKS] = {"cpu_stacks", true},
        [ASPECT_WAIT_STACKS] = {"wait_stacks", true},
        [ASPECT_FINDINGS] = {"findings"},
    };
    json_t *root = json_object();
    for (Side side = 0; side < SIDE_COUNT; side++)
        json_object_set_new(root, side_names[side], side_json(diff, side));
    for (Aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        const GPtrArray *changes = diff->comparison->changes[aspect];
        json_t *array = json_array();
        for (guint i = 0; i < changes->len && (i < diff->top || !aspects[aspect].is_limited); i++)
            json_array_append_new(array, change_json(diff, aspect, changes->pdata[i]));
        json_object_set_new(root, aspects[aspect].field, array);
    }
    json_object_set_new(root, "turns", turns_json(diff->comparison));
    return root;
}
