/* Has a file's probes planted in one process, within the session's limit, and knows their cookies.
 */
#pragma once

#include "daemon/sources/uprobes/uprobes_state.h"

/* If the probes are refused, the plot has none and the file's request says why. */
Plot *plot_new(Uprobes *uprobes, const File *file, Probed *probed, const ModulePlace *place);
void plot_free(void *plot);

/* Notes the results of the plantings that are done. */
void plots_collect(Uprobes *uprobes);
