#include "cli/net/s3.h"

#include "cli/net/credentials.h"
#include "cli/net/http.h"

struct S3 {
    Http *http;
    char *bucket;
    char *region;
    char *address;
    bool uses_instance_role;
    uint64_t max_bytes_per_second;
    AwsCredentials credentials;
    char refusal_code[64]; /* of the last request */
};

typedef struct Refusal {
    const char *code;
    ErrorCode error;
    const char *advice;
} Refusal;

#define WRONG_KEYS "the credentials are wrong or have expired; check them"
#define WRONG_REGION "the bucket may be in another region; set AWS_REGION"

static const Refusal refusals[] = {
    {"NoSuchKey", ERROR_NOT_FOUND, "the bucket has no such object"},
    {"NoSuchBucket", ERROR_FAILED, "the bucket does not exist; create it, or correct its name"},
    {"InvalidAccessKeyId", ERROR_DENIED, WRONG_KEYS},
    {"SignatureDoesNotMatch", ERROR_DENIED, WRONG_KEYS},
    {"InvalidToken", ERROR_DENIED, WRONG_KEYS},
    {"InvalidTokenId", ERROR_DENIED, WRONG_KEYS},
    {"ExpiredToken", ERROR_DENIED, WRONG_KEYS},
    {"AccessDenied", ERROR_DENIED,
     "grant the credentials s3:PutObject to ship, or s3:GetObject and s3:ListBucket to fetch"},
    {"RequestTimeTooSkewed", ERROR_FAILED, "this host's clock is wrong; set it"},
    {"PermanentRedirect", ERROR_FAILED, WRONG_REGION},
    {"AuthorizationHeaderMalformed", ERROR_FAILED, WRONG_REGION},
    {NULL, ERROR_FAILED, "check the endpoint, and the server's log"},
};

static const char *setting(const char *given, const char *variable, const char *other_variable)
{
    const char *values[] = {given, g_getenv(variable),
                            other_variable ? g_getenv(other_variable) : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        if (values[i] && *values[i])
            return values[i];
    }
    return NULL;
}

/* libcurl signs a path as it stands, and S3 wants all but these characters encoded. */
static char *encode_path(const char *path)
{
    return g_uri_escape_string(path, "/", false);
}

/* AWS's certificates do not cover a host name made from a bucket that has dots. */
static char *bucket_address(const S3 *s3, const char *endpoint, GError **error)
{
    const char *domain = g_str_has_prefix(s3->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (!endpoint && strchr(s3->bucket, '.'))
        return g_strdup_printf("https://s3.%s.%s/%s", s3->region, domain, s3->bucket);
    if (!endpoint)
        return g_strdup_printf("https://%s.s3.%s.%s", s3->bucket, s3->region, domain);
    g_autofree char *server = http_public_url(endpoint);
    if (server)
        return g_build_path("/", server, s3->bucket, NULL);
    fail(error, ERROR_USAGE, "the S3 endpoint must be http://HOST or https://HOST; correct it");
    return NULL;
}

static bool check_names(const char *url, const char *region, GError **error)
{
    if (!g_regex_match_simple("^s3://[[:alnum:]][[:alnum:]._-]*(/|\\z)", url, G_REGEX_RAW, 0))
        return fail(error, ERROR_USAGE, "an S3 URL must be s3://BUCKET or s3://BUCKET/PREFIX");
    if (g_regex_match_simple("/\\.\\.?(/|\\z)|[^:]//", url, G_REGEX_RAW, 0))
        return fail(error, ERROR_USAGE, "the prefix of %s has '.', '..' or '//'; remove it", url);
    return g_regex_match_simple("^[[:alnum:]_-]+\\z", region, G_REGEX_RAW, 0) ||
           fail(error, ERROR_USAGE, "'%s' is no region; name one such as us-east-1", region);
}

S3 *s3_open(const S3Options *options, GError **error)
{
    const char *region =
        setting(options->region, "AWS_REGION", "AWS_DEFAULT_REGION") ?: "us-east-1";
    if (!check_names(options->url, region, error))
        return NULL;
    const char *bucket = options->url + strlen("s3://"), *prefix = strchrnul(bucket, '/');
    g_autoptr(S3) s3 = g_new(S3, 1);
    *s3 = (S3){
        .http = http_new(setting(options->ca_file, "AWS_CA_BUNDLE", NULL)),
        .bucket = g_strndup(bucket, prefix - bucket),
        .region = g_strdup(region),
        .uses_instance_role = options->uses_instance_role,
        .max_bytes_per_second = options->max_bytes_per_second,
    };
    const char *endpoint = setting(options->endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    g_autofree char *root = bucket_address(s3, endpoint, error);
    if (!root)
        return NULL;
    g_autofree char *path = encode_path(prefix);
    s3->address = g_build_path("/", root, path, "/", NULL);
    return g_steal_pointer(&s3);
}

void s3_free(S3 *s3)
{
    if (!s3)
        return;
    http_free(s3->http);
    g_free(s3->bucket);
    g_free(s3->region);
    g_free(s3->address);
    aws_credentials_clear(&s3->credentials);
    g_free(s3);
}

const char *s3_address(const S3 *s3)
{
    return s3->address;
}

/* Only the code is shown, since the rest of an answer can quote the request and its token. */
static bool fail_refused(S3 *s3, const HttpResponse *response, GError **error)
{
    char *code = s3->refusal_code;
    const char *element = strstr(response->body->str, "<Code>");
    if (element)
        sscanf(element, "<Code>%63[A-Za-z0-9]", code);
    const Refusal *refusal = refusals;
    while (refusal->code && !g_str_equal(refusal->code, code))
        refusal++;
    bool is_denied = refusal->error == ERROR_DENIED;
    if (is_denied)
        s3->credentials.renew_at_us = 0;
    return fail(error, refusal->error, "S3 answered %ld (%s) for the bucket %s%s%s: %s",
                response->status, *code ? code : "no S3 error code", s3->bucket,
                is_denied ? ", with credentials from " : "",
                is_denied ? s3->credentials.origin : "", refusal->advice);
}

/* The server checks the body against its signed hash, so a damaged upload is refused. */
static bool send_signed(S3 *s3, const char *key, HttpRequest request, GError **error)
{
    const AwsCredentials *credentials = &s3->credentials;
    *s3->refusal_code = '\0';
    if (!aws_credentials_refresh(&s3->credentials, s3->uses_instance_role, error))
        return false;
    g_autofree char *path = encode_path(key);
    g_autofree char *url = g_strconcat(s3->address, path, NULL);
    g_autofree char *scope = g_strdup_printf("aws:amz:%s:s3", s3->region);
    g_autofree char *hash =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, request.body, request.body_size);
    g_autofree char *hash_header = g_strconcat("x-amz-content-sha256: ", hash, NULL);
    g_autofree char *token_header =
        credentials->token ? g_strconcat("x-amz-security-token: ", credentials->token, NULL) : NULL;
    request.url = url;
    request.headers =
        (const char *[]){"Content-Type: application/octet-stream", hash_header, token_header, NULL};
    request.user = credentials->key_id;
    request.password = credentials->secret;
    request.signing_scope = scope;

    g_auto(HttpResponse) response = {0};
    return http_send(s3->http, &request, &response, error) &&
           (http_status_is_success(response.status) || fail_refused(s3, &response, error));
}

/* S3 looks at the signature and the bucket before it looks at permissions. */
bool s3_check(S3 *s3, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (send_signed(s3, "version=1/absent", (HttpRequest){0}, &cause) ||
        g_strv_contains((const char *[]){"NoSuchKey", "AccessDenied", NULL}, s3->refusal_code))
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

bool s3_put(S3 *s3, const char *key, const void *bytes, size_t size, GError **error)
{
    HttpRequest request = {.method = "PUT",
                           .body = size ? bytes : "",
                           .body_size = size,
                           .max_bytes_per_second = s3->max_bytes_per_second};
    return send_signed(s3, key, request, error);
}

bool s3_get(S3 *s3, const char *key, FILE *out, GError **error)
{
    return send_signed(s3, key, (HttpRequest){.download = out}, error);
}
