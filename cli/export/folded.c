/* Folded stacks, the input of flame graphs: `thread;root;...;leaf VALUE`. */
#include "cli/analysis/stack_names.h"
#include "cli/export/exporter.h"

static void write_name(const char *name, FILE *stream)
{
    g_autofree char *text = folded_name(name);
    fputs(text, stream);
}

void folded_write_line(const char *thread, const char *const *names, uint64_t amount, FILE *stream)
{
    write_name(thread, stream);
    for (guint i = g_strv_length((char **)names); i > 0; i--) {
        fputc(';', stream);
        write_name(names[i - 1], stream);
    }
    fprintf(stream, " %" G_GUINT64_FORMAT "\n", amount);
}

static void write_line(const StackTotal *total, FILE *stream)
{
    g_auto(GStrv) names =
        total->state == TOTAL_BY_STACK ? stack_names(total->stack) : g_new0(char *, 2);
    if (total->state != TOTAL_BY_STACK)
        names[0] = g_strdup_printf("[%s]", thread_state_name(total->state));
    folded_write_line(thread_name(total->thread), (const char *const *)names, total->amount,
                      stream);
}

Profile *folded_write(Selection *selection, ProfileKind kind, FILE *stream)
{
    Profile *profile = profile_new(kind);
    TraceConsumer consumer = profile_consumer(profile);
    selection_replay(selection, &consumer);

    const GPtrArray *totals = export_finish_profile(profile, kind);
    for (guint i = 0; i < totals->len && !ferror(stream); i++)
        write_line(totals->pdata[i], stream);
    return profile;
}

static bool write_folded(Export *export, GError **error)
{
    FILE *stream = export_open(export, error);
    if (stream)
        profile_free(folded_write(export->selection, export->kind, stream));
    return stream != NULL;
}

const Exporter folded_exporter = {
    .name = "folded",
    .endings = {".folded"},
    .is_profile = true,
    .is_text = true,
    .write = write_folded,
};
