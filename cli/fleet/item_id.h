/* Names one stall or finding in the table of digests, by where it is stored. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

typedef struct ItemId {
    uint32_t time;
    uint32_t row; /* the low bits of the row's id */
    bool is_finding;
    uint32_t number; /* in its array, from 1 */
} ItemId;

/* The same as SQL, for the numbers that item_id_text() takes. */
#define SQL_ID_TIME "toUInt32(time)"
#define SQL_ID_ROW "toUInt32(id % 4294967296)"

char *item_id_text(ItemId id);
bool item_id_parse(const char *text, ItemId *id, GError **error);
