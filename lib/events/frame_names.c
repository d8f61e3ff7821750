#include "lib/events/frame_names.h"

#include "lib/base/text.h"
#include "lib/events/names_only.h"

#define MAX_UNABRIDGED_BYTES 60

char *frame_name(const TraceFrame *frame)
{
    if (!frame->module)
        return g_strconcat(frame->function ? frame->function : "[unknown]", "_[k]", NULL);
    if (frame->function)
        return g_strdup(frame->function);
    return g_strdup_printf("%s+0x%" G_GINT64_MODIFIER "x", module_name(frame->module),
                           frame->offset);
}

char *abridged_name(const char *name)
{
    if (strlen(name) <= MAX_UNABRIDGED_BYTES)
        return text_printable(name);
    g_autoptr(GString) kept = g_string_new(NULL);
    unsigned depth = 0;
    for (const char *at = name; *at; at++) {
        /* Neither Rust's `<Type as Trait>` nor `operator<` opens a list of arguments. */
        const char *tail = kept->str + kept->len - MIN(kept->len, strlen("operator"));
        bool opens = at > name && (g_ascii_isalnum(at[-1]) || at[-1] == '_') &&
                     !g_str_equal(tail, "operator");
        if (*at == '<' && (depth || opens))
            g_string_append(kept, depth++ ? "" : "<...>");
        else if (depth)
            depth -= *at == '>' && at[-1] != '-';
        else
            g_string_append_c(kept, *at);
    }
    return text_printable(depth ? name : kept->str);
}

void append_frame_name(GString *text, const char *before, const TraceFrame *frame)
{
    g_autofree char *name = frame_name(frame);
    g_autofree char *abridged = abridged_name(name);
    g_string_append_printf(text, "%s%s", before, abridged);
}
