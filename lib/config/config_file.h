/* Reads the INI config, and its drop-ins, into checked fields. docs/configuration.md has the
 * syntax. */
#pragma once

#include "lib/config/option.h"

/* A kind of section. A list of these ends with an entry whose word is NULL. */
typedef struct SectionKind {
    const char *word;
    const Option *options;
    bool is_named; /* as in [session NAME] */
} SectionKind;

/* Every mention of one section, in all the files. */
typedef struct ConfigSection {
    const SectionKind *kind;
    char *name;
    char *place; /* FILE:LINE of the first mention */
    json_t *fields;
} ConfigSection;

typedef struct ConfigFile {
    GPtrArray *sections;
    GPtrArray *warnings; /* unknown keys and sections, each with its place */
} ConfigFile;

/* A NULL path means the default file, which need not exist. An error starts with FILE:LINE. */
ConfigFile *config_file_read(const char *path, const SectionKind *kinds, GError **error);
void config_file_free(ConfigFile *config);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ConfigFile, config_file_free)
