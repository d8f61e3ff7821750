#include "cli/ship/stack_rows.h"

#include "cli/analysis/stack_names.h"
#include "lib/base/text.h"
#include "lib/protocol.h"
#include "lib/stalls/user_code.h"

#define MAX_REMEMBERED 200000

/* A stack that is still in use is sent again after this long, which keeps it from expiring. */
#define REFRESH_SECONDS 86400

struct StackRows {
    GHashTable *sent; /* by a stack's hash, the last_seen that was sent */
    json_t *rows;
};

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(int64_t));

StackRows *stack_rows_new(void)
{
    StackRows *stacks = g_new(StackRows, 1);
    *stacks = (StackRows){g_hash_table_new(NULL, NULL), json_array()};
    return stacks;
}

void stack_rows_free(StackRows *stacks)
{
    if (!stacks)
        return;
    g_hash_table_unref(stacks->sent);
    json_decref(stacks->rows);
    g_free(stacks);
}

int64_t fleet_hash(const char *bytes, size_t size)
{
    g_autofree char *hex =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)bytes, size);
    hex[2 * sizeof(int64_t)] = '\0';
    return (int64_t)(g_ascii_strtoull(hex, NULL, 16) >> 1);
}

static int64_t hash_names(const char *function, char *const *names)
{
    g_autoptr(GString) text = g_string_new(function);
    for (; *names; names++)
        g_string_append(g_string_append_c(text, '\0'), *names);
    return fleet_hash(text->str, text->len);
}

int64_t stack_rows_refer(StackRows *stacks, const TraceStack *stack, const char *stand_in,
                         int64_t time)
{
    g_auto(GStrv) names =
        stack && stack->depth ? stack_names(stack) : g_strdupv((char *[]){(char *)stand_in, NULL});
    const char *function = program_function(stack) ?: names[0];
    int64_t hash = hash_names(function, names);
    int64_t last_seen =
        (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(stacks->sent, GSIZE_TO_POINTER(hash)));
    if (time < last_seen + REFRESH_SECONDS)
        return hash;

    g_hash_table_insert(stacks->sent, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(time));
    json_t *frames = json_array();
    for (char **name = names; *name; name++)
        json_array_append_new(frames, text_json(*name));
    json_array_append_new(stacks->rows, json_pack("{s:I, s:o, s:o, s:I}", "hash", (json_int_t)hash,
                                                  "frames", frames, "function", text_json(function),
                                                  "last_seen", (json_int_t)time));
    return hash;
}

json_t *stack_rows_take(StackRows *stacks)
{
    if (g_hash_table_size(stacks->sent) > MAX_REMEMBERED)
        stack_rows_forget(stacks);
    json_t *rows = stacks->rows;
    stacks->rows = json_array();
    return rows;
}

void stack_rows_forget(StackRows *stacks)
{
    g_hash_table_remove_all(stacks->sent);
}
