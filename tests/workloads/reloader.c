/* Calls a plugin, overwrites its file with another as cp would, and loads and calls it again. */
#include "tests/workloads/common/workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define MAX_PLUGIN_BYTES (1 << 20)

static void *load(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    require(plugin, "dlopen");
    return plugin;
}

static void call_and_unload(void *plugin)
{
    unsigned (*work)(void) = dlsym(plugin, "work");
    require(work, "dlsym");
    log_event("result", "\"value\":%u", work());
    require(dlclose(plugin) == 0, "dlclose");
}

static void overwrite(const char *path, const char *source)
{
    int from = open(source, O_RDONLY), to = open(path, O_WRONLY | O_TRUNC);
    require(from >= 0 && to >= 0 && sendfile(to, from, NULL, MAX_PLUGIN_BYTES) > 0, "copying");
    close(from);
    close(to);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage: reloader PLUGIN NEXT_PLUGIN");
    void *plugin = load(argv[1]);
    wait_for_go();
    call_and_unload(plugin);
    overwrite(argv[1], argv[2]);
    call_and_unload(load(argv[1]));
    wait_for_end();
}
