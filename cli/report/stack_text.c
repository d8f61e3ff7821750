#include "cli/report/stack_text.h"

#include "cli/analysis/stack_names.h"
#include "cli/terminal/wrapping.h"

#define MAX_PRINTED_FRAMES 64

void print_stack(const TraceStack *stack)
{
    g_auto(GStrv) names = stack_names(stack);
    guint count = g_strv_length(names);
    guint skipped = count > MAX_PRINTED_FRAMES ? count - MAX_PRINTED_FRAMES + 1 : 0;
    g_autoptr(GPtrArray) items = g_ptr_array_new_null_terminated(count + 1, g_free, true);
    for (guint i = 0; i < count; i++) {
        if (skipped && i == MAX_PRINTED_FRAMES * 3 / 4) {
            g_ptr_array_add(items, g_strdup_printf("(%u more)", skipped));
            i += skipped;
        }
        g_ptr_array_add(items, abridged_name(names[i]));
    }
    print_wrapped((char **)items->pdata, " <", STACK_INDENT);
}
