/* --interrupts */
#pragma once

#include "daemon/sources/scheduler.h"

void translate_interrupt(Translator *translator, const struct interrupt_record *record);
