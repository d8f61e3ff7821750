#include "lib/config/option.h"

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/protocol.h"

#include <inttypes.h>

#define MAX_TEXT_BYTES 512
#define MAX_LIST_LENGTH 64

struct OptionType {
    json_t *(*parse)(const char *text, GError **error);
    bool (*check)(const Option *option, const json_t *value, GError **error);
    void (*store)(const json_t *value, void *member);          /* NULL empties the member */
    json_t *(*load)(const Option *option, const void *member); /* NULL if it is not set */

    /* The value after a further mention. Without this, the last mention wins. */
    json_t *(*add)(const json_t *earlier, json_t *value);
};

static json_t *parse_switch(const char *text, GError **error)
{
    static const char *const yes[] = {"", "true", "yes", "on", "1", NULL};
    static const char *const no[] = {"false", "no", "off", "0", NULL};
    g_autofree char *word = g_ascii_strdown(text ? text : "", -1);
    if (g_strv_contains(yes, word) || g_strv_contains(no, word))
        return json_boolean(g_strv_contains(yes, word));
    fail(error, ERROR_USAGE, "'%s' is neither true nor false", text);
    return NULL;
}

static bool check_switch(G_GNUC_UNUSED const Option *option, const json_t *value, GError **error)
{
    return json_is_boolean(value) || fail(error, ERROR_USAGE, "it must be true or false");
}

static void store_switch(const json_t *value, void *member)
{
    *(bool *)member = json_is_true(value);
}

static json_t *load_switch(G_GNUC_UNUSED const Option *option, const void *member)
{
    return json_boolean(*(const bool *)member);
}

static json_t *parse_count(const char *text, GError **error)
{
    gint64 count;
    if (g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &count, NULL))
        return json_integer(count);
    fail(error, ERROR_USAGE, "'%s' is not a whole number", text);
    return NULL;
}

static json_t *parse_duration(const char *text, GError **error)
{
    uint64_t duration_ns;
    int number_length = (int)strspn(text, G_CSET_DIGITS ". ");
    if (number_length && g_str_equal(text + number_length, "M")) {
        fail(error, ERROR_USAGE,
             "'%s' could mean minutes or months; write %.*smin, or a number of days such as 90d",
             text, number_length, text);
        return NULL;
    }
    g_autofree char *lower = g_ascii_strdown(text, -1);
    return duration_parse(lower, &duration_ns, error) ? json_integer((json_int_t)duration_ns)
                                                      : NULL;
}

static json_t *parse_size(const char *text, GError **error)
{
    uint64_t bytes;
    return size_parse(text, &bytes, error) ? json_integer((json_int_t)bytes) : NULL;
}

static UnitText count_text(uint64_t count)
{
    UnitText result;
    g_snprintf(result.text, sizeof result.text, "%" PRIu64, count);
    return result;
}

static bool check_number(const Option *option, const json_t *value, GError **error)
{
    json_int_t number = json_integer_value(value);
    if (!json_is_integer(value))
        return fail(error, ERROR_USAGE, "it must be a whole number");
    if (number >= (json_int_t)option->minimum && number <= (json_int_t)option->maximum)
        return true;
    UnitText (*format)(uint64_t) = option->type == &option_duration ? duration_text
                                   : option->type == &option_size   ? size_text
                                                                    : count_text;
    return fail(error, ERROR_USAGE, "it must be from %s to %s", format(option->minimum).text,
                format(option->maximum).text);
}

static void store_number(const json_t *value, void *member)
{
    *(uint64_t *)member = (uint64_t)json_integer_value(value);
}

static json_t *load_number(const Option *option, const void *member)
{
    uint64_t number = *(const uint64_t *)member;
    return number < option->minimum ? NULL : json_integer((json_int_t)number);
}

static json_t *parse_percent(const char *text, GError **error)
{
    char *end;
    double percent = g_ascii_strtod(text, &end);
    json_t *value = end > text && (!*end || g_str_equal(end, "%")) ? json_real(percent) : NULL;
    if (!value)
        fail(error, ERROR_USAGE, "'%s' is not a percentage such as 2 or 0.5%%", text);
    return value;
}

static bool check_percent(G_GNUC_UNUSED const Option *option, const json_t *value, GError **error)
{
    double percent = json_number_value(value);
    return (json_is_number(value) && percent >= 0 && percent <= 100) ||
           fail(error, ERROR_USAGE, "it must be from 0 to 100");
}

static void store_percent(const json_t *value, void *member)
{
    *(double *)member = json_number_value(value);
}

static json_t *load_percent(G_GNUC_UNUSED const Option *option, const void *member)
{
    return *(const double *)member < 0 ? NULL : json_real(*(const double *)member);
}

static json_t *parse_string(const char *text, G_GNUC_UNUSED GError **error)
{
    return text_json(text);
}

static bool check_string(const Option *option, const json_t *value, GError **error)
{
    size_t length = json_string_length(value);
    if (length < 1 || length > MAX_TEXT_BYTES)
        return fail(error, ERROR_USAGE, "it must be text of 1 to %d bytes", MAX_TEXT_BYTES);
    return !option->check_text || option->check_text(json_string_value(value), error);
}

static void store_string(const json_t *value, void *member)
{
    char **string = member;
    g_free(*string);
    *string = g_strdup(json_string_value(value));
}

static json_t *load_string(G_GNUC_UNUSED const Option *option, const void *member)
{
    const char *string = *(char *const *)member;
    return string ? text_json(string) : NULL;
}

static json_t *parse_list(const char *text, G_GNUC_UNUSED GError **error)
{
    return json_pack("[o]", text_json(text));
}

static bool check_list(const Option *option, const json_t *value, GError **error)
{
    if (!json_is_array(value) || json_array_size(value) > MAX_LIST_LENGTH)
        return fail(error, ERROR_USAGE, "it must be a list of at most %d", MAX_LIST_LENGTH);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!check_string(option, json_array_get(value, i), error))
            return false;
    return true;
}

static void store_list(const json_t *value, void *member)
{
    char ***list = member;
    size_t length = json_array_size(value);
    g_strfreev(*list);
    *list = length ? g_new0(char *, length + 1) : NULL;
    for (size_t i = 0; i < length; i++)
        (*list)[i] = g_strdup(json_string_value(json_array_get(value, i)));
}

static json_t *load_list(G_GNUC_UNUSED const Option *option, const void *member)
{
    char *const *list = *(char **const *)member;
    json_t *values = list ? json_array() : NULL;
    for (; list && *list; list++)
        json_array_append_new(values, text_json(*list));
    return values;
}

static json_t *add_to_list(const json_t *earlier, json_t *value)
{
    json_t *both = json_deep_copy(earlier);
    json_array_extend(both, value);
    return both;
}

/*
 * Where the first of some alternatives ends. A comma is no separator after a backslash, in a glob's
 * brackets, or inside a path, as in /sys/fs/cgroup/cpu,cpuacct.
 */
static const char *alternative_end(const char *text)
{
    bool is_path = false;
    for (; *text; text++) {
        if (*text == ',' && (!is_path || strchr(" \t/", text[1])))
            break;
        is_path |= *text == '/';
        if (*text == '\\' && text[1])
            text++;
        else if (*text == '[' && strchr(text, ']'))
            text = strchr(text, ']');
    }
    return text;
}

/* A JSON array, without empty or repeated items. */
static json_t *split_alternatives(const char *text)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *items = json_array();
    while (text && *text) {
        const char *end = alternative_end(text);
        char *item = text_trimmed(text, end - text);
        if (g_hash_table_add(seen, item) && *item)
            json_array_append_new(items, json_string(item));
        text = end + (*end == ',');
    }
    return items;
}

static bool check_alternatives(const Option *option, const json_t *value, GError **error)
{
    g_autoptr(json_t) items = split_alternatives(json_string_value(value));
    return (json_array_size(items) ||
            fail(error, ERROR_USAGE, "it must be text that is not empty")) &&
           check_list(option, items, error);
}

static void store_alternatives(const json_t *value, void *member)
{
    g_autoptr(json_t) items = split_alternatives(json_string_value(value));
    store_list(items, member);
}

static json_t *load_alternatives(G_GNUC_UNUSED const Option *option, const void *member)
{
    char **list = *(char **const *)member;
    g_autofree char *text = list ? g_strjoinv(", ", list) : NULL;
    return text ? text_json(text) : NULL;
}

static json_t *add_alternatives(const json_t *earlier, json_t *value)
{
    return json_sprintf("%s, %s", json_string_value(earlier), json_string_value(value));
}

const OptionType option_switch = {parse_switch, check_switch, store_switch, load_switch};
const OptionType option_count = {parse_count, check_number, store_number, load_number};
const OptionType option_duration = {parse_duration, check_number, store_number, load_number};
const OptionType option_size = {parse_size, check_number, store_number, load_number};
const OptionType option_percent = {parse_percent, check_percent, store_percent, load_percent};
const OptionType option_string = {parse_string, check_string, store_string, load_string};
const OptionType option_list = {parse_list, check_list, store_list, load_list, add_to_list};
const OptionType option_alternatives = {parse_string, check_alternatives, store_alternatives,
                                        load_alternatives, add_alternatives};

const Option *option_find(const Option *table, const char *flag)
{
    for (const Option *option = table; option->flag; option++)
        if (g_ascii_strcasecmp(option->flag, flag) == 0)
            return option;
    return NULL;
}

bool option_parse(const Option *option, const char *text, json_t *fields, GError **error)
{
    g_autoptr(json_t) value = option->type->parse(text, error);
    if (!value || !option->type->check(option, value, error))
        return false;
    const json_t *earlier = json_object_get(fields, option->field);
    g_autoptr(json_t) total =
        earlier && option->type->add ? option->type->add(earlier, value) : json_incref(value);
    if (!option->type->check(option, total, error))
        return false;
    json_object_set(fields, option->field, total);
    return true;
}

static const json_t *mentioned_value(const Option *option, const json_t *fields)
{
    const json_t *value = json_object_get(fields, option->field);
    return json_is_null(value) ? NULL : value;
}

bool options_read(const Option *table, void *options, const json_t *fields, GError **error)
{
    for (const Option *option = table; option->flag; option++) {
        const json_t *value = mentioned_value(option, fields);
        if (value && !option->type->check(option, value, error)) {
            g_prefix_error(error, "bad \"%s\": ", option->field);
            return false;
        }
    }
    for (const Option *option = table; option->flag; option++) {
        const json_t *value = mentioned_value(option, fields);
        if (value)
            option->type->store(value, (char *)options + option->offset);
    }
    return true;
}

json_t *options_json(const Option *table, const void *options)
{
    json_t *fields = json_object();
    for (const Option *option = table; option->flag; option++) {
        json_t *value = option->type->load(option, (const char *)options + option->offset);
        if (value)
            json_object_set_new(fields, option->field, value);
    }
    return fields;
}

void options_clear(const Option *table, void *options)
{
    for (const Option *option = table; option->flag; option++)
        option->type->store(NULL, (char *)options + option->offset);
}
