/* Attaches one file's probes to one process, within the session's limit, and knows their cookies.
 */
#pragma once

#include "daemon/sources/uprobes/uprobes_state.h"

/* If the probes are refused, the result has none and the file's request says why. */
FileUprobes *file_uprobes_new(Uprobes *uprobes, File *file, Probed *probed,
                              const ModulePlace *place);
void file_uprobes_free(void *data);

/* Takes the probes out for a writer of their file. Hits that are on their way are still known. */
void file_uprobes_give_way(FileUprobes *probes);

/* Notes the results of the attach jobs that are done. */
void file_uprobes_collect(Uprobes *uprobes);
