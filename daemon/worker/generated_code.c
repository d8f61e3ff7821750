#include "daemon/worker/generated_code.h"

#include "lib/arch/code_flow.h"

#include <unistd.h>

#define BYTES_BEFORE (8 << 10)
#define BYTES_AFTER (32 << 10)

UnwindRule generated_code_rule(int memory, const CodeRequest *request)
{
    uint64_t address = request->address;
    uint64_t start = address - MIN(BYTES_BEFORE, address - request->mapping_start);
    size_t size = address + MIN(BYTES_AFTER, request->mapping_end - address) - start;
    g_autofree uint8_t *bytes = g_malloc(size);
    /* The read stops short at a page that has been unmapped since. */
    ssize_t filled = pread(memory, bytes, size, (off_t)start);
    Extent code = {start, bytes, MAX(filled, 0)};
    if (!extent_holds(&code, address, 1))
        return (UnwindRule){.kind = RULE_NONE};
    return code_flow_rule(&code, (CodePlace){address, request->is_return});
}
