/* Mends the end of a history that a dying daemon left unfinished. */
#pragma once

#include "daemon/store/store.h"

/* Cuts the last segment after its last whole block, seals it, and gives it its digest. */
void recover_history(Store *store, History *history, WaitClassifier *idle_rules);
