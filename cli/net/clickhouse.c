#include "cli/net/clickhouse.h"

#include "cli/net/credentials.h"
#include "cli/net/http.h"
#include "lib/protocol.h"

#include <zlib.h>

#define DEFAULT_DATABASE "dial9"
#define DATABASE_PARAMETER "database="
#define QUERY_PATIENCE_SECONDS 600
#define MAX_QUOTED_BYTES 300

struct ClickHouse {
    Http *http;
    char *url; /* with the user's settings, and ready for one more parameter */
    char *address;
    char *database;
    char *user;
    char *password;
};

#define CHECK_LOGIN "check CLICKHOUSE_USER and CLICKHOUSE_PASSWORD"
#define RUN_INIT "run 'dial9ctl fleet init', and with --cluster on every server"

/* What to do about an error, by the numbers that ClickHouse gives it. */
static const struct {
    unsigned numbers[5];
    ErrorCode code;
    const char *advice;
} remedies[] = {
    {{192, 193, 194, 195, 516}, ERROR_DENIED, CHECK_LOGIN},
    {{164, 291, 497}, ERROR_DENIED, "grant the user that right"},
    {{16, 47, 60, 81, 117}, ERROR_NOT_FOUND, RUN_INIT},
    {{209, 210, 279, 519}, ERROR_FAILED, "check that every shard is running"},
    {{159, 241}, ERROR_LIMIT, "ask about a shorter time, or fewer services"},
    {{395}, ERROR_LIMIT, "the sum passes 285 years, so ask about a shorter time or fewer services"},
};

void clickhouse_free(ClickHouse *clickhouse)
{
    if (!clickhouse)
        return;
    http_free(clickhouse->http);
    g_free(clickhouse->url);
    g_free(clickhouse->address);
    g_free(clickhouse->database);
    g_free(clickhouse->user);
    g_free(clickhouse->password);
    g_free(clickhouse);
}

static void take_parameters(ClickHouse *clickhouse, const char *public_url, const char *query)
{
    GString *url = g_string_new(public_url);
    g_string_append_c(url, '?');
    const char *database = DEFAULT_DATABASE;
    g_auto(GStrv) parameters = g_strsplit(query ? query : "", "&", 0);
    for (char **parameter = parameters; *parameter; parameter++) {
        if (g_str_has_prefix(*parameter, DATABASE_PARAMETER))
            database = *parameter + strlen(DATABASE_PARAMETER);
        else if (**parameter)
            g_string_append_printf(url, "%s&", *parameter);
    }
    clickhouse->url = g_string_free(url, false);
    clickhouse->database = g_strdup(database);
    clickhouse->address = g_strconcat(public_url, "?" DATABASE_PARAMETER, database, NULL);
}

static char *login_part(const char *in_url, const char *secret_name)
{
    return in_url ? g_uri_unescape_string(in_url, NULL) : secret_find(secret_name);
}

ClickHouse *clickhouse_open(const char *url, const char *ca_file, GError **error)
{
    g_autofree char *public_url = http_public_url(url);
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED | G_URI_FLAGS_HAS_PASSWORD, NULL);
    if (!public_url || !uri) {
        fail(error, ERROR_USAGE, "ClickHouse's URL must be like http://HOST:8123 or https://HOST");
        return NULL;
    }
    g_autoptr(ClickHouse) clickhouse = g_new0(ClickHouse, 1);
    take_parameters(clickhouse, public_url, g_uri_get_query(uri));
    if (!g_regex_match_simple("\\A[A-Za-z_][A-Za-z0-9_]*\\z", clickhouse->database, G_REGEX_RAW,
                              0)) {
        fail(error, ERROR_USAGE, "a database's name must be letters, digits and underscores");
        return NULL;
    }
    clickhouse->http = http_new(ca_file);
    clickhouse->user = login_part(g_uri_get_user(uri), "CLICKHOUSE_USER");
    clickhouse->password = login_part(g_uri_get_password(uri), "CLICKHOUSE_PASSWORD");
    if (!clickhouse->user && clickhouse->password)
        clickhouse->user = g_strdup("default");
    return g_steal_pointer(&clickhouse);
}

const char *clickhouse_address(const ClickHouse *clickhouse)
{
    return clickhouse->address;
}

const char *clickhouse_database(const ClickHouse *clickhouse)
{
    return clickhouse->database;
}

/* The server's own words, less the stack trace and the wrapping that its version adds. */
static char *server_message(const char *body)
{
    const char *start = g_strrstr_len(body, (gssize)strcspn(body, "\n"), "Exception: ");
    start = start ? start + strlen("Exception: ") : body;
    char *message = g_strndup(start, MIN(strcspn(start, "\r\n"), MAX_QUOTED_BYTES));
    const char *const tails[] = {", e.what()", " (version ", " Stack trace"};
    for (size_t i = 0; i < G_N_ELEMENTS(tails); i++) {
        char *tail = strstr(message, tails[i]);
        if (tail)
            *tail = '\0';
    }
    for (size_t end = strlen(message); end && strchr(".:", message[end - 1]); end--)
        message[end - 1] = '\0';
    return message;
}

static bool fail_with_answer(const ClickHouse *clickhouse, const HttpResponse *response,
                             GError **error)
{
    /* What a proxy says is not quoted, since it may repeat the request and its secrets. */
    const char *report = strstr(response->body->str, "Code: ");
    if (!report)
        return fail(error, ERROR_FAILED, "%s answered with status %ld, and not as ClickHouse; %s",
                    clickhouse->address, response->status,
                    response->status == 401 || response->status == 403
                        ? CHECK_LOGIN
                        : "check that the URL names its HTTP port");

    uint64_t number = g_ascii_strtoull(report + strlen("Code: "), NULL, 10);
    g_autofree char *message = server_message(report);
    for (size_t i = 0; number && i < G_N_ELEMENTS(remedies); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(remedies[i].numbers); j++) {
            if (remedies[i].numbers[j] == number)
                return fail(error, remedies[i].code, "ClickHouse at %s says: %s; %s",
                            clickhouse->address, message, remedies[i].advice);
        }
    }
    return fail(error, ERROR_FAILED, "ClickHouse at %s says: %s; its log has more",
                clickhouse->address, message);
}

/* The server holds back its answer until it is whole, so that the status tells of any failure. */
static bool post(ClickHouse *clickhouse, const char *database, const char *settings,
                 HttpRequest request, HttpResponse *response, GError **error)
{
    g_autofree char *url = g_strconcat(clickhouse->url, settings,
                                       "wait_end_of_query=1&" DATABASE_PARAMETER, database, NULL);
    request.url = url;
    request.user = clickhouse->user;
    request.password = clickhouse->password;
    if (!http_send(clickhouse->http, &request, response, error))
        return false;
    return http_status_is_success(response->status) ||
           fail_with_answer(clickhouse, response, error);
}

static bool send_statement(ClickHouse *clickhouse, const char *database, const char *sql,
                           HttpResponse *response, GError **error)
{
    HttpRequest request = {
        .headers = (const char *[]){"Content-Type: text/plain", NULL},
        .body = sql,
        .body_size = strlen(sql),
        .patience_seconds = QUERY_PATIENCE_SECONDS,
    };
    return post(clickhouse, database, "", request, response, error);
}

bool clickhouse_create_database(ClickHouse *clickhouse, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("CREATE DATABASE IF NOT EXISTS %s", clickhouse->database);
    g_auto(HttpResponse) response = {0};
    return send_statement(clickhouse, "system", sql, &response, error);
}

bool clickhouse_execute(ClickHouse *clickhouse, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(HttpResponse) response = {0};
    return send_statement(clickhouse, clickhouse->database, sql, &response, error);
}

static json_t *parse_rows(const ClickHouse *clickhouse, const char *body, GError **error)
{
    g_autoptr(json_t) rows = json_array();
    for (const char *line = body, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        json_t *row = json_loadb(line, end - line, 0, NULL);
        if (json_array_append_new(rows, row) < 0 || !json_is_object(row)) {
            fail(error, ERROR_CORRUPT,
                 "%s did not answer with rows of JSON; check that it is ClickHouse's HTTP port",
                 clickhouse->address);
            return NULL;
        }
    }
    return g_steal_pointer(&rows);
}

json_t *clickhouse_select(ClickHouse *clickhouse, GError **error, const char *format, ...)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(sql, format, arguments);
    va_end(arguments);
    g_string_append(sql, " FORMAT JSONEachRow");
    g_auto(HttpResponse) response = {0};
    if (!send_statement(clickhouse, clickhouse->database, sql->str, &response, error))
        return NULL;
    return parse_rows(clickhouse, response.body->str, error);
}

static int append_bytes(const char *bytes, size_t size, void *text)
{
    g_string_append_len(text, bytes, (gssize)size);
    return 0;
}

bool clickhouse_has_column(ClickHouse *clickhouse, const char *table, const char *column,
                           bool *has_column, GError **error)
{
    g_autoptr(json_t) rows = clickhouse_select(clickhouse, error, "DESCRIBE TABLE %s", table);
    if (!rows)
        return false;
    *has_column = false;
    for (size_t i = 0; i < json_array_size(rows); i++)
        *has_column |= g_str_equal(row_text(json_array_get(rows, i), "name"), column);
    return true;
}

bool clickhouse_insert(ClickHouse *clickhouse, const char *table, const json_t *rows,
                       GError **error)
{
    if (!json_array_size(rows))
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "INSERT INTO %s FORMAT JSONEachRow\n", table);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_dump_callback(json_array_get(rows, i), append_bytes, text, JSON_COMPACT);
        g_string_append_c(text, '\n');
    }
    uLongf size = compressBound(text->len);
    g_autofree Bytef *packed = g_malloc(size);
    if (compress(packed, &size, (const Bytef *)text->str, text->len) != Z_OK)
        return fail(error, ERROR_LIMIT, "there is no memory to compress a batch of rows");

    HttpRequest request = {
        .headers = (const char *[]){"Content-Type: text/plain", "Content-Encoding: deflate", NULL},
        .body = packed,
        .body_size = size,
    };
    g_auto(HttpResponse) response = {0};
    /* By default a Distributed table answers as soon as it has queued the rows. */
    if (!post(clickhouse, clickhouse->database, "insert_distributed_sync=1&", request, &response,
              error))
        return false;
    return !response.body->len || fail_with_answer(clickhouse, &response, error);
}

char *sql_literal(const char *bytes)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, -1); /* as it was when it was stored */
    GString *literal = g_string_new("'");
    for (const char *at = valid; *at; at++) {
        if (g_ascii_isalnum(*at))
            g_string_append_c(literal, *at);
        else
            g_string_append_printf(literal, "\\x%02X", (unsigned char)*at);
    }
    return g_string_free(g_string_append_c(literal, '\''), false);
}

int64_t cell_number(const json_t *cell)
{
    return json_is_string(cell) ? g_ascii_strtoll(json_string_value(cell), NULL, 10)
                                : json_integer_value(cell);
}

int64_t row_number(const json_t *row, const char *column)
{
    return cell_number(json_object_get(row, column));
}

const char *row_text(const json_t *row, const char *column)
{
    const char *text = json_string_value(json_object_get(row, column));
    return text ? text : "";
}
