#include "cli/net/credentials.h"

#include "cli/net/http.h"
#include "lib/protocol.h"

#define METADATA_ENDPOINT "http://169.254.169.254"
#define METADATA_PATIENCE_SECONDS 5
#define ROLES_PATH "meta-data/iam/security-credentials/"

/* Files are rotated, and EC2 offers a role's next keys five minutes before the last ones expire. */
#define RENEWAL_US G_TIME_SPAN_MINUTE

static const char *variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static char *systemd_credential_path(const char *name)
{
    const char *directory = variable("CREDENTIALS_DIRECTORY");
    return directory ? g_build_filename(directory, name, NULL) : NULL;
}

char *secret_find(const char *name)
{
    if (variable(name))
        return g_strdup(variable(name));
    g_autofree char *path = systemd_credential_path(name);
    char *secret = NULL;
    if (path && g_file_get_contents(path, &secret, NULL, NULL))
        secret[strcspn(secret, "\r\n")] = '\0';
    return secret;
}

void aws_credentials_clear(AwsCredentials *credentials)
{
    g_free(credentials->key_id);
    g_free(credentials->secret);
    g_free(credentials->token);
    *credentials = (AwsCredentials){0};
}

static void read_variables(AwsCredentials *found)
{
    if (!(found->key_id = secret_find("AWS_ACCESS_KEY_ID")))
        return;
    found->secret = secret_find("AWS_SECRET_ACCESS_KEY");
    found->token = secret_find("AWS_SESSION_TOKEN");
    found->origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
}

static char *credentials_file_path(void)
{
    if (variable("AWS_SHARED_CREDENTIALS_FILE"))
        return g_strdup(variable("AWS_SHARED_CREDENTIALS_FILE"));
    g_autofree char *path = systemd_credential_path("aws-credentials");
    if (path && g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    return g_build_filename(g_get_home_dir(), ".aws", "credentials", NULL);
}

static const char *profile(void)
{
    return variable("AWS_PROFILE") ?: "default";
}

static void take_line(AwsCredentials *found, char *line)
{
    char *value = strchr(line, '=');
    if (!value)
        return;
    *value++ = '\0';
    g_strchomp(line);
    char **member = !g_ascii_strcasecmp(line, "aws_access_key_id")       ? &found->key_id
                    : !g_ascii_strcasecmp(line, "aws_secret_access_key") ? &found->secret
                    : !g_ascii_strcasecmp(line, "aws_session_token")     ? &found->token
                                                                         : NULL;
    if (member && !*member)
        *member = g_strdup(g_strstrip(value));
}

/* Parsed by hand: inih's lines are shorter than a session token, and GKeyFile quotes lines, with
 * their secrets, in its errors. */
static bool read_file(AwsCredentials *found, GError **error)
{
    g_autofree char *path = credentials_file_path();
    g_autofree char *text = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_autofree char *heading = g_strdup_printf("[%s]", profile());
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    bool is_in_profile = false;
    for (char **line = lines; *line; line++) {
        if (*g_strstrip(*line) == '[')
            is_in_profile = g_str_has_prefix(*line, heading);
        else if (is_in_profile)
            take_line(found, *line);
    }
    found->origin = "the AWS credentials file";
    return true;
}

/* With a NULL token this asks for one, which version 2 of EC2's metadata service requires. */
static char *ask_metadata(Http *http, const char *path, const char *token, GError **error)
{
    const char *endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: METADATA_ENDPOINT;
    g_autofree char *url = g_build_path("/", endpoint, "latest", path, NULL);
    g_autofree char *header = token ? g_strconcat("X-aws-ec2-metadata-token: ", token, NULL)
                                    : g_strdup("X-aws-ec2-metadata-token-ttl-seconds: 60");
    HttpRequest request = {
        .url = url,
        .method = token ? "GET" : "PUT",
        .headers = (const char *[]){header, NULL},
        .patience_seconds = METADATA_PATIENCE_SECONDS,
        .bypasses_proxy = true,
    };
    g_auto(HttpResponse) response = {0};
    if (!http_send(http, &request, &response, error))
        return NULL;
    if (http_status_is_success(response.status))
        return g_strdup(response.body->str);
    fail(error, ERROR_DENIED,
         "the metadata service answered %ld for %s; check that the instance has a role",
         response.status, path);
    return NULL;
}

static char *first_line(char *text)
{
    if (text)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

static bool read_instance_role(AwsCredentials *found, GError **error)
{
    g_autoptr(Http) http = http_new(NULL);
    g_autofree char *token = first_line(ask_metadata(http, "api/token", NULL, error));
    g_autofree char *role = token ? first_line(ask_metadata(http, ROLES_PATH, token, error)) : NULL;
    g_autofree char *escaped = role ? g_uri_escape_string(role, "+=,", false) : NULL;
    g_autofree char *path = g_strconcat(ROLES_PATH, escaped, NULL);
    g_autofree char *text = role ? ask_metadata(http, path, token, error) : NULL;
    if (!text) {
        g_prefix_error(error, "cannot get the instance role's credentials: ");
        return false;
    }
    g_autoptr(json_t) keys = json_loads(text, 0, NULL);
    aws_credentials_clear(found);
    *found = (AwsCredentials){
        .key_id = g_strdup(json_string_value(json_object_get(keys, "AccessKeyId"))),
        .secret = g_strdup(json_string_value(json_object_get(keys, "SecretAccessKey"))),
        .token = g_strdup(json_string_value(json_object_get(keys, "Token"))),
        .origin = "the instance role",
    };
    return found->key_id ||
           fail(error, ERROR_DENIED, "the metadata service gave no keys for the role %s", role);
}

/* The id and the token go into headers. */
static bool is_one_word(const char *text)
{
    while (text && g_ascii_isgraph(*text))
        text++;
    return !text || !*text;
}

static bool find(AwsCredentials *found, bool uses_instance_role, GError **error)
{
    read_variables(found);
    if (!found->key_id && !read_file(found, error))
        return false;
    if (!found->key_id && uses_instance_role && !read_instance_role(found, error))
        return false;
    if (!found->key_id)
        return fail(error, ERROR_DENIED,
                    "no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, put "
                    "[%s] in the AWS credentials file, or on EC2 switch on --instance-role",
                    profile());
    if (!found->secret || !is_one_word(found->key_id) || !is_one_word(found->token))
        return fail(error, ERROR_DENIED,
                    "the credentials from %s lack the secret key, or hold a space; correct them",
                    found->origin);
    return true;
}

bool aws_credentials_refresh(AwsCredentials *credentials, bool uses_instance_role, GError **error)
{
    if (g_get_monotonic_time() < credentials->renew_at_us)
        return true;
    aws_credentials_clear(credentials);
    if (!find(credentials, uses_instance_role, error))
        return false;
    credentials->renew_at_us = g_get_monotonic_time() + RENEWAL_US;
    return true;
}
