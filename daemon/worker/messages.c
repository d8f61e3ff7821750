#include "daemon/worker/messages.h"

#include <glib.h>

#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)

static bool has_valid_names(const WorkerAnswer *answer)
{
    if (answer->callee >= sizeof answer->text || answer->folded_count > MAX_FOLDED_FUNCTIONS ||
        answer->dwarf_gap >= DWARF_GAP_COUNT)
        return false;
    if (answer->name_count > MAX_ANSWER_NAMES || answer->text[sizeof answer->text - 1] != '\0')
        return false;
    for (size_t i = 0; i < answer->name_count; i++)
        if (MAX(answer->names[i].function, answer->names[i].file) >= sizeof answer->text)
            return false;
    return true;
}

bool worker_answer_is_valid(const WorkerAnswer *answer)
{
    return unwind_rule_is_valid(&answer->rule) && answer->wants < WANTS_LIMIT &&
           IS_TERMINATED(answer->problem) && IS_TERMINATED(answer->debug_link) &&
           has_valid_names(answer) && IS_TERMINATED(answer->build_id) &&
           strspn(answer->build_id, "0123456789abcdef") == strlen(answer->build_id);
}
