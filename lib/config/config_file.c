#include "lib/config/config_file.h"

#include "lib/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>

#define DEFAULT_PATH "/etc/dial9/dial9d.conf"
#define MAX_LINE_BYTES 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct Parser {
    ConfigFile *config;
    const SectionKind *kinds;
    const char *path;
    FILE *file;
    int line;
    bool has_heading;
    ConfigSection *section; /* NULL under an unknown heading */
    GError *error;
} Parser;

static char *place_of(const Parser *parser)
{
    return g_strdup_printf("%s:%d", parser->path, parser->line);
}

static void warn(const Parser *parser, const char *what, const char *name)
{
    g_autofree char *place = place_of(parser);
    g_ptr_array_add(parser->config->warnings,
                    g_strdup_printf("%s: unknown %s '%s'", place, what, name));
}

static void section_free(gpointer pointer)
{
    ConfigSection *section = pointer;
    g_free(section->name);
    g_free(section->place);
    json_decref(section->fields);
    g_free(section);
}

static ConfigSection *find_section(Parser *parser, const SectionKind *kind, const char *name)
{
    GPtrArray *sections = parser->config->sections;
    for (guint i = 0; i < sections->len; i++) {
        ConfigSection *section = sections->pdata[i];
        if (section->kind == kind && g_str_equal(section->name, name))
            return section;
    }
    ConfigSection *section = g_new(ConfigSection, 1);
    *section = (ConfigSection){kind, g_strdup(name), place_of(parser), json_object()};
    g_ptr_array_add(sections, section);
    return section;
}

/* Headings are read here because inih cuts long ones short and keeps quiet about empty sections. */
static void enter_section(Parser *parser, const char *text)
{
    g_autofree char *heading = g_strstrip(g_strndup(text, strcspn(text, "]")));
    size_t word_length = strcspn(heading, " \t");
    g_autofree char *word = g_ascii_strdown(heading, (gssize)word_length);
    const char *name = g_strchug(heading + word_length);
    const SectionKind *kind = parser->kinds;
    while (kind->word && !g_str_equal(kind->word, word))
        kind++;

    parser->has_heading = true;
    parser->section = NULL;
    if (!kind->word)
        warn(parser, "section", word);
    else if (kind->is_named != (*name != '\0'))
        fail(&parser->error, ERROR_USAGE, "write this heading as [%s%s]", word,
             kind->is_named ? " NAME" : "");
    else
        parser->section = find_section(parser, kind, name);
}

static char *read_line(char *line, int size, void *context)
{
    Parser *parser = context;
    if (parser->error || !fgets(line, size, parser->file))
        return NULL;
    parser->line++;
    if (!strchr(line, '\n') && !feof(parser->file)) {
        fail(&parser->error, ERROR_USAGE, "the line is too long, or the file is not UTF-8 text");
        return NULL;
    }
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r\n")]) {
        fail(&parser->error, ERROR_USAGE,
             "a line ends in a bare CR; save the file with LF or CRLF");
        return NULL;
    }
    const char *text =
        line + (g_str_has_prefix(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    text += strspn(text, " \t");
    if (*text == '[' && strchr(text, ']'))
        enter_section(parser, text + 1);
    return line;
}

static char *unquote(const char *padded)
{
    g_autofree char *value = text_trimmed(padded, strlen(padded));
    size_t length = strlen(value);
    bool is_quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    return is_quoted ? g_strndup(value + 1, length - 2) : g_strdup(value);
}

static int take_key(void *context, G_GNUC_UNUSED const char *heading, const char *padded_key,
                    const char *value)
{
    Parser *parser = context;
    ConfigSection *section = parser->section;
    g_autofree char *key = text_trimmed(padded_key, strlen(padded_key));
    const Option *option = section ? option_find(section->kind->options, key) : NULL;
    g_autofree char *text = unquote(value ? value : "");
    if (!parser->has_heading)
        fail(&parser->error, ERROR_USAGE, "'%s' stands before any [section]", key);
    else if (!value && !(option && option->type == &option_switch))
        fail(&parser->error, ERROR_USAGE, "expected KEY = VALUE or a [section], not '%s'", key);
    else if (section && !option)
        warn(parser, "key", key);
    else if (option && !option_parse(option, text, section->fields, &parser->error))
        g_prefix_error(&parser->error, "bad %s: ", option->flag);
    return true;
}

static bool read_one(ConfigFile *config, const SectionKind *kinds, const char *path, GError **error)
{
    Parser parser = {.config = config, .kinds = kinds, .path = path, .file = fopen(path, "re")};
    if (!parser.file)
        return fail_errno(error, "cannot read %s", path);

    ini_allow_multiline = false;
    ini_allow_no_value = true; /* for a bare switch */
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = ";#";
    ini_max_line = MAX_LINE_BYTES;
    int bad_line = ini_parse_stream(read_line, &parser, take_key, &parser);
    bool is_readable = !ferror(parser.file) || fail_errno(error, "cannot read %s", path);
    fclose(parser.file);

    if (bad_line && !parser.error)
        fail(&parser.error, ERROR_USAGE, "expected KEY = VALUE or a [section]");
    if (parser.error)
        g_propagate_prefixed_error(is_readable ? error : NULL, parser.error, "%s:%d: ", path,
                                   parser.line);
    return is_readable && !parser.error;
}

static int is_drop_in(const struct dirent *entry)
{
    return *entry->d_name != '.' && g_str_has_suffix(entry->d_name, ".conf");
}

static bool read_drop_ins(ConfigFile *config, const SectionKind *kinds, const char *path,
                          GError **error)
{
    g_autofree char *directory = g_strconcat(path, ".d", NULL);
    g_autofree struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_drop_in, alphasort);
    bool is_good = count >= 0 || errno == ENOENT || fail_errno(error, "cannot read %s", directory);
    for (int i = 0; i < count; i++) {
        g_autofree char *drop_in = g_build_filename(directory, entries[i]->d_name, NULL);
        is_good = is_good && read_one(config, kinds, drop_in, error);
        free(entries[i]);
    }
    return is_good;
}

ConfigFile *config_file_read(const char *path, const SectionKind *kinds, GError **error)
{
    g_autoptr(ConfigFile) config = g_new(ConfigFile, 1);
    config->sections = g_ptr_array_new_with_free_func(section_free);
    config->warnings = g_ptr_array_new_with_free_func(g_free);

    const char *main_path = path ? path : DEFAULT_PATH;
    bool has_main = path || g_file_test(DEFAULT_PATH, G_FILE_TEST_EXISTS);
    if ((has_main && !read_one(config, kinds, main_path, error)) ||
        !read_drop_ins(config, kinds, main_path, error))
        return NULL;
    return g_steal_pointer(&config);
}

void config_file_free(ConfigFile *config)
{
    if (!config)
        return;
    g_ptr_array_unref(config->sections);
    g_ptr_array_unref(config->warnings);
    g_free(config);
}
