/* Numbers a segment's objects, from 1 within each kind, and stores them as records. 0 is NULL. */
#pragma once

#include "lib/base/error.h"
#include "lib/events/model.h"
#include "lib/trace/bytes.h"

/* An object's weight stands for the memory that it takes. A segment's objects have a limit. */
#define MAX_DICTIONARY_WEIGHT (128 << 20)

typedef struct Dictionary {
    GPtrArray *objects[OBJECT_KIND_COUNT]; /* by id; holds references */
    GArray *ids[OBJECT_KIND_COUNT];        /* by object index; only for writing */
    GString *records;                      /* of the objects that are not written yet */
    size_t weight;
} Dictionary;

Dictionary *dictionary_new(void);
void dictionary_free(Dictionary *dictionary);

/* An object's id. A new one is added to `records`, after the objects that it refers to. */
uint32_t dictionary_id(Dictionary *dictionary, const void *object);

/* Adds the objects of a dictionary block. */
bool dictionary_read(Dictionary *dictionary, Cursor payload, GError **error);

/* Reads an id. One that is not defined fails the cursor. */
static inline const void *take_object(Cursor *cursor, const Dictionary *dictionary,
                                      TraceObjectKind kind)
{
    const GPtrArray *objects = dictionary->objects[kind];
    return objects->pdata[take_at_most(cursor, objects->len - 1)];
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dictionary, dictionary_free)
