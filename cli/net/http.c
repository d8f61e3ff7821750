#include "cli/net/http.h"

#include <curl/curl.h>

#define CONNECT_SECONDS 10U
#define DEFAULT_PATIENCE_SECONDS 60U
#define MAX_ANSWER_BYTES (256 << 20)

struct Http {
    CURL *curl;
    char *ca_file;
};

typedef struct Transfer {
    CURL *curl;
    FILE *download;
    GString *body;
} Transfer;

Http *http_new(const char *ca_file)
{
    Http *http = g_new(Http, 1);
    *http = (Http){curl_easy_init(), g_strdup(ca_file)};
    return http;
}

void http_free(Http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    g_free(http->ca_file);
    g_free(http);
}

void http_response_clear(HttpResponse *response)
{
    if (response->body)
        g_string_free(response->body, true);
    *response = (HttpResponse){0};
}

/* Past an unescaped '/' in a password, the rest of it would pass for the path. */
char *http_public_url(const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (!uri || !g_strv_contains((const char *[]){"http", "https", NULL}, g_uri_get_scheme(uri)) ||
        !g_uri_get_host(uri) || !*g_uri_get_host(uri) || strchr(g_uri_get_path(uri), '@'))
        return NULL;
    return g_uri_to_string_partial(uri,
                                   G_URI_HIDE_USERINFO | G_URI_HIDE_QUERY | G_URI_HIDE_FRAGMENT);
}

static size_t receive(const char *bytes, G_GNUC_UNUSED size_t one, size_t size, void *context)
{
    const Transfer *transfer = context;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->download && http_status_is_success(status))
        return fwrite(bytes, 1, size, transfer->download);
    if (transfer->body->len + size > MAX_ANSWER_BYTES)
        return 0;
    g_string_append_len(transfer->body, bytes, (gssize)size);
    return size;
}

static void set_connection(const Http *http, const HttpRequest *request)
{
    CURL *curl = http->curl;
    unsigned patience_seconds = request->patience_seconds ?: DEFAULT_PATIENCE_SECONDS;
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)MIN(patience_seconds, CONNECT_SECONDS));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)patience_seconds);
    curl_easy_setopt(curl, CURLOPT_MAX_SEND_SPEED_LARGE, (curl_off_t)request->max_bytes_per_second);
    if (request->bypasses_proxy)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (http->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, http->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

static void set_request(CURL *curl, const HttpRequest *request)
{
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "dial9ctl/" DIAL9_VERSION);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    if (request->user) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->password);
    }
    if (request->signing_scope)
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request->signing_scope);
}

static const char *advice(CURLcode code)
{
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return "check the server's name, or give its certificate authority with --ca-file";
    case CURLE_WRITE_ERROR:
        return "its answer is too large, or there is no room for it";
    default:
        return "check the address, and that the server is running";
    }
}

/* Only the server is named: a path is long, and the caller knows better what it stands for. */
static bool fail_transfer(const char *public_url, CURLcode code, const char *detail, GError **error)
{
    const char *path = strchrnul(strstr(public_url, "://") + strlen("://"), '/');
    return fail(error, ERROR_FAILED, "no answer from %.*s: %s; %s", (int)(path - public_url),
                public_url, *detail ? detail : curl_easy_strerror(code), advice(code));
}

bool http_send(Http *http, const HttpRequest *request, HttpResponse *response, GError **error)
{
    http_response_clear(response);
    response->body = g_string_new(NULL);
    g_autofree char *public_url = http_public_url(request->url);
    if (!public_url)
        return fail(error, ERROR_USAGE, "a server's URL must be http://HOST or https://HOST");

    struct curl_slist *headers = NULL;
    for (const char *const *header = request->headers; header && *header; header++)
        headers = curl_slist_append(headers, *header);
    CURL *curl = http->curl;
    Transfer transfer = {curl, request->download, response->body};
    char detail[CURL_ERROR_SIZE] = "";
    set_connection(http, request);
    set_request(curl, request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);

    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    return code == CURLE_OK || fail_transfer(public_url, code, g_strchomp(detail), error);
}
