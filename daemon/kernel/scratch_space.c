#include "daemon/kernel/scratch_space.h"

#include "bpf/shared.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>

bool scratch_space_add(const struct bpf_map *map, const GArray *indexes, uint64_t *bytes,
                       GError **error)
{
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) fds = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(fds, (GDestroyNotify)fd_close);
    for (guint i = 0; i < indexes->len; i++) {
        uint32_t key = g_array_index(indexes, uint32_t, i), map_id;
        if (bpf_map_lookup_elem(bpf_map__fd(map), &key, &map_id) == 0)
            continue;
        int fd =
            bpf_map_create(BPF_MAP_TYPE_ARRAY, "dial9_scratch", sizeof key, SCRATCH_BYTES, 1, NULL);
        if (fd < 0)
            return fail_errno(error, "cannot create the memory for stack copies");
        g_array_append_val(keys, key);
        g_array_append_val(fds, fd);
    }
    /* In one batch, because each update of a map of maps waits for an RCU grace period. */
    uint32_t count = keys->len;
    if (count && bpf_map_update_batch(bpf_map__fd(map), keys->data, fds->data, &count, NULL))
        return fail_errno(error, "cannot assign the memory for stack copies");
    *bytes += (uint64_t)count * SCRATCH_BYTES;
    return true;
}
