/*
 * HTTP and HTTPS requests, one at a time, over a connection that is kept open. Certificates are
 * always verified, redirects are never followed, and a silent server times out. No message holds
 * a password, a header or a query string.
 */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <stdio.h>

typedef struct Http Http;

/* With a NULL `ca_file`, the system's certificate authorities are trusted. */
Http *http_new(const char *ca_file);
void http_free(Http *http);

/* All but the URL may be left zero. */
typedef struct HttpRequest {
    const char *url;            /* encoded already; it may hold USER:PASSWORD@ */
    const char *method;         /* by default GET, or POST if there is a body */
    const char *const *headers; /* each "Name: value", and then NULL */
    const void *body;
    size_t body_size;
    const char *user;
    const char *password;
    const char *signing_scope; /* signs with SigV4, in place of Basic: "aws:amz:REGION:SERVICE" */
    FILE *download;            /* takes the body of a successful answer, which then has no limit */
    uint64_t max_bytes_per_second; /* sent */
    unsigned patience_seconds;     /* how long the server may be silent; by default 60 */
    bool bypasses_proxy;
} HttpRequest;

typedef struct HttpResponse {
    long status;
    GString *body;
} HttpResponse;

/* Succeeds if a whole answer came, whatever its status. `response` starts zeroed, or is reused. */
bool http_send(Http *http, const HttpRequest *request, HttpResponse *response, GError **error);
void http_response_clear(HttpResponse *response);

static inline bool http_status_is_success(long status)
{
    return status >= 200 && status < 300;
}

/* The URL without user, password and query, for messages. NULL unless it is http or https. */
char *http_public_url(const char *url);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpResponse, http_response_clear)
