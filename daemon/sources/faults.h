/* --memory=faults */
#pragma once

#include "daemon/sources/scheduler.h"

void translate_fault(Translator *translator, const struct weighted_record *record);
