/* dial9d's command line. */
#pragma once

#include "lib/config/config.h"

typedef struct Arguments {
    char *config_path;
    json_t *overrides; /* of the config's [daemon] section */
    gboolean check_config;
    gboolean cross_check;
    gboolean quiet;
    gboolean version;
} Arguments;

bool arguments_parse(Arguments *arguments, int argc, char **argv, GError **error);
void arguments_clear(Arguments *arguments);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)
