/* What a page says of its trace as a whole: its origin, clock, losses and findings. */
#pragma once

#include "cli/findings/findings.h"
#include "cli/selection/selection.h"
#include "cli/viewer/contents.h"

void metadata_put(const Contents *contents, const Selection *selection, Summary *summary);
void metadata_put_findings(const Contents *contents, const GPtrArray *findings);
