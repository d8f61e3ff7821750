/* Puts and gets the objects below one prefix of an S3 bucket, or of a server that acts like one. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <stdio.h>

typedef struct S3 S3;

/* What is left zero comes from the AWS_* variables. */
typedef struct S3Options {
    const char *url; /* s3://BUCKET or s3://BUCKET/PREFIX */
    const char *endpoint;
    const char *region;
    const char *ca_file;
    bool uses_instance_role;
    uint64_t max_bytes_per_second;
} S3Options;

/* Checks the options, and sends nothing. */
S3 *s3_open(const S3Options *options, GError **error);
void s3_free(S3 *s3);

/* The prefix as an http or https URL, without secrets. */
const char *s3_address(const S3 *s3);

/* Finds wrong credentials and a missing bucket. It writes nothing, and needs no permission. */
bool s3_check(S3 *s3, GError **error);

/* A key is relative to the prefix. */
bool s3_put(S3 *s3, const char *key, const void *bytes, size_t size, GError **error);

/* Fails with ERROR_NOT_FOUND only if the bucket is there and the object is not. */
bool s3_get(S3 *s3, const char *key, FILE *out, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(S3, s3_free)
