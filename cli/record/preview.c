#include "cli/record/preview.h"

#include "lib/arch/arch.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>

/* The loader lists a library as "\tNAME => PATH (ADDRESS)", and runs none of their code. */
static GPtrArray *files_of(const char *program)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    char *path = g_find_program_in_path(program);
    if (!path)
        return paths;
    g_ptr_array_add(paths, path);
    g_autofree char *list = NULL;
    g_spawn_sync(NULL, (char *[]){MACHINE_LOADER, "--list", path, NULL}, NULL,
                 G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &list, NULL, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(list ?: "", "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *start = strchr(*line, '/'), *end = strrchr(*line, ' ');
        if (start && end > start)
            g_ptr_array_add(paths, g_strndup(start, end - start));
    }
    return paths;
}

/* A page of each is enough, since a probe belongs to a file and a process, not to a mapping. */
Preview preview_map(const char *program)
{
    g_autoptr(GPtrArray) paths = files_of(program);
    size_t page_bytes = getpagesize(), size = (paths->len + 1) * page_bytes;
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return (Preview){0};
    for (size_t i = 0; i < paths->len; i++) {
        AUTO_FD int fd = open(paths->pdata[i], O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            (void)mmap(start + i * page_bytes, page_bytes, PROT_READ | PROT_EXEC,
                       MAP_PRIVATE | MAP_FIXED, fd, 0);
    }
    return (Preview){start, size};
}

void preview_unmap(const Preview *preview)
{
    if (preview->size)
        munmap(preview->start, preview->size);
}
