/* The formats of `dial9ctl export`. Each also has a row in the table in export.c. */
#pragma once

#include "cli/analysis/profile.h"
#include "cli/files/output_file.h"
#include "cli/selection/selection.h"

typedef struct Exporter Exporter;

typedef struct Export {
    const Exporter *exporter;
    Selection *selection;
    ProfileKind kind;
    const char *path; /* "-" for standard output */
    OutputFile *file;
} Export;

struct Exporter {
    const char *name;
    const char *endings[4]; /* suffixes of the paths that imply the format, and then NULL */
    bool is_profile;        /* the format holds sums, so it takes --kind and can use digests */
    bool is_text;
    bool is_directory; /* the exporter makes and commits a directory by itself */
    bool (*write)(Export *export, GError **error);
};

/* The one of `exporters`, which ends in NULL, that --format names or else that `path` implies. */
const Exporter *exporter_choose(const Exporter *const *exporters, const char *format_name,
                                const char *path, GError **error);

/* Refuses to write a binary format to a terminal. */
bool exporter_suits_descriptor(const Exporter *exporter, int fd, GError **error);

/*
 * An exporter calls this once it has nothing left to refuse, and leaves a failed write in the
 * stream's ferror().
 */
FILE *export_open(Export *export, GError **error);

/* Calls profile_finish(), and warns if there is no memory to show. */
const GPtrArray *export_finish_profile(Profile *profile, ProfileKind kind);

/* One line of folded stacks. `names` is leaf first, and ends in NULL. */
void folded_write_line(const char *thread, const char *const *names, uint64_t amount, FILE *stream);

/* What folded_exporter writes. Returns the profile, which is finished. */
Profile *folded_write(Selection *selection, ProfileKind kind, FILE *stream);

extern const Exporter folded_exporter;
extern const Exporter flame_graph_exporter;
extern const Exporter pprof_exporter;
extern const Exporter perfetto_exporter;
extern const Exporter ctf_exporter;
extern const Exporter dial9_exporter;
