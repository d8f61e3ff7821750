#include "daemon/stream/copy_store.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MODEL_COUNT 1024

/* The top of a stack tells its thread. */
#define HASHED_TOP_WORDS 5

/* A smaller backlog is not worth the comparisons. */
#define PLAIN_BYTES (256 << 10)

/* A prime, so that the copy that is kept whole is not always the same one of a cycle. */
#define KERNEL_COPIES_PER_WHOLE 31

typedef struct Change {
    uint64_t index;
    uint64_t word;
} Change;

struct StoredCopy {
    StoredCopy *model;   /* the whole copy that this one differs from, or NULL if it is whole */
    uint32_t size;       /* of `words` */
    uint32_t references; /* its place in the stream, and the copies that have it as their model */
    uint32_t slot;
    uint64_t words[]; /* the record, or else its Changes */
};

struct CopyStore {
    size_t bytes;
    size_t max_bytes;
    GByteArray *scratch;
    unsigned kernel_copies;
    StoredCopy *models[MODEL_COUNT]; /* the latest whole copy of each hash, while it lasts */
};

CopyStore *copy_store_new(size_t max_bytes)
{
    CopyStore *store = g_new0(CopyStore, 1);
    store->max_bytes = max_bytes;
    store->scratch = g_byte_array_new();
    return store;
}

void copy_store_free(CopyStore *store)
{
    if (store)
        g_byte_array_unref(store->scratch);
    g_free(store);
}

static uint32_t slot_of(const struct record_header *record, size_t size)
{
    const uint64_t *words = (const uint64_t *)record;
    size_t count = size / sizeof *words;
    uint64_t hash = ((uint64_t)record->tid << 32 | size) * GOLDEN_RATIO;
    for (size_t i = count - MIN(count, HASHED_TOP_WORDS); i < count; i++)
        hash = (hash + words[i]) * GOLDEN_RATIO;
    return (hash >> 32) % MODEL_COUNT;
}

/* Leaves the Changes in the scratch space. Returns false if they would not save half. */
static bool find_changes(CopyStore *store, const StoredCopy *model, const uint64_t *words,
                         size_t size)
{
    if (!model || model->size != size || size % sizeof *words != 0)
        return false;
    g_byte_array_set_size(store->scratch, 0);
    for (size_t i = 0; i < size / sizeof *words && store->scratch->len <= size / 2; i++)
        if (words[i] != model->words[i])
            g_byte_array_append(store->scratch, (const guint8 *)&(Change){i, words[i]},
                                sizeof(Change));
    return store->scratch->len <= size / 2;
}

static StoredCopy *keep(CopyStore *store, const StoredCopy *head, const void *bytes)
{
    size_t total = sizeof *head + head->size;
    if (store->bytes + total > store->max_bytes)
        return NULL;
    store->bytes += total;
    StoredCopy *copy = g_malloc(total);
    *copy = *head;
    copy->references = 1;
    if (head->size)
        memcpy(copy->words, bytes, head->size);
    if (head->model)
        head->model->references++;
    else
        store->models[head->slot] = copy;
    return copy;
}

/* The return addresses are the stack. The bytes serve only to publish it, and differ each time. */
static StoredCopy *keep_frames(CopyStore *store, const struct kernel_copy *whole, size_t size)
{
    StoredCopy head = {.size = MIN(size, sizeof *whole + whole->frame_count * sizeof(uint64_t))};
    StoredCopy *copy = keep(store, &head, whole);
    if (copy) {
        struct kernel_copy *frames = (struct kernel_copy *)copy->words;
        frames->byte_count = frames->in_system_call = 0;
    }
    return copy;
}

StoredCopy *copy_store_add(CopyStore *store, const struct record_header *record, size_t size)
{
    if (record->kind == RECORD_KERNEL_COPY && store->bytes > store->max_bytes / 8 &&
        ++store->kernel_copies % KERNEL_COPIES_PER_WHOLE != 0)
        return keep_frames(store, (const struct kernel_copy *)record, size);
    uint32_t slot = slot_of(record, size);
    StoredCopy *model = store->models[slot];
    if (store->bytes > PLAIN_BYTES && find_changes(store, model, (const uint64_t *)record, size))
        return keep(store, &(StoredCopy){model, store->scratch->len}, store->scratch->data);
    return keep(store, &(StoredCopy){.size = size, .slot = slot}, record);
}

void copy_store_remove(CopyStore *store, StoredCopy *copy)
{
    for (StoredCopy *model; copy && --copy->references == 0; copy = model) {
        model = copy->model;
        if (store->models[copy->slot] == copy)
            store->models[copy->slot] = NULL;
        store->bytes -= sizeof *copy + copy->size;
        g_free(copy);
    }
}

void *copy_store_read(CopyStore *store, StoredCopy *copy)
{
    if (!copy->model)
        return copy->words;
    g_byte_array_set_size(store->scratch, copy->model->size);
    uint64_t *words = memcpy(store->scratch->data, copy->model->words, copy->model->size);
    const Change *changes = (const Change *)copy->words;
    for (size_t i = 0; i < copy->size / sizeof *changes; i++)
        words[changes[i].index] = changes[i].word;
    return words;
}
