/* Mends what a daemon that died left unfinished in the data directory. */
#pragma once

#include "daemon/store/store.h"

/*
 * Cuts each torn segment after its last whole block, seals it, and gives it its digest. It blocks.
 * Call once the limits are set, since this takes room, and before store_tidy() applies them.
 */
void recover_store(Store *store);
