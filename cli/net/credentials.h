/* Finds secrets. They never come from the config or the command line, which others can read. */
#pragma once

#include "lib/base/error.h"

/* The environment variable of that name, else the systemd credential of that name, else NULL. */
char *secret_find(const char *name);

typedef struct AwsCredentials {
    char *key_id;
    char *secret;
    char *token;        /* or NULL */
    const char *origin; /* where they were found, for messages */
    gint64 renew_at_us; /* on the monotonic clock */
} AwsCredentials;

/* Fills in credentials that start zeroed, and later renews them when that is due. */
bool aws_credentials_refresh(AwsCredentials *credentials, bool uses_instance_role, GError **error);
void aws_credentials_clear(AwsCredentials *credentials);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AwsCredentials, aws_credentials_clear)
