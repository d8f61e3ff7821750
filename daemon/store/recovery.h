/* Mends what a daemon that died left unfinished in the data directory. */
#pragma once

#include "daemon/store/store.h"

/*
 * Cuts each history's last segment after its last whole block, seals it, and gives it its digest.
 * Call once the limits are set, since this takes room, and before store_tidy() applies them.
 */
void recover_store(Store *store);
