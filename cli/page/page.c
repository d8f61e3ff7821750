#include "cli/page/page.h"

#include "lib/base/text.h"
#include "lib/trace/bytes.h"

#include <zlib.h>

/* mk/viewer.mk makes these from web/. */
static const unsigned char style[] = {
#include "viewer/style.css.inc"
};
static const unsigned char timeline_body[] = {
#include "viewer/timeline_page.html.inc"
};
static const unsigned char timeline_script[] = {
#include "viewer/timeline_page.js.inc"
};
static const unsigned char flame_body[] = {
#include "viewer/flame_page.html.inc"
};
static const unsigned char flame_script[] = {
#include "viewer/flame_page.js.inc"
};

static const struct {
    const unsigned char *body;
    const unsigned char *script;
} kinds[] = {
    [PAGE_TIMELINE] = {timeline_body, timeline_script},
    [PAGE_FLAME_GRAPH] = {flame_body, flame_script},
};

struct Page {
    PageKind kind;
    json_t *values;
    json_t *layout; /* of the columns, in the order of their numbers */
    GString *numbers;
};

Page *page_new(PageKind kind)
{
    Page *page = g_new(Page, 1);
    *page = (Page){kind, json_object(), json_array(), g_string_new(NULL)};
    return page;
}

void page_free(Page *page)
{
    if (!page)
        return;
    json_decref(page->values);
    json_decref(page->layout);
    g_string_free(page->numbers, true);
    g_free(page);
}

json_t *page_text(const char *bytes)
{
    g_autofree char *text = text_printable(bytes ? bytes : "");
    return json_string(text);
}

json_t *page_number(uint64_t number)
{
    return json_integer((json_int_t)MIN(number, INT64_MAX));
}

void page_set(Page *page, const char *name, json_t *value)
{
    json_object_set_new(page->values, name, value);
}

static void put_column(GString *numbers, const Column *column, const GArray *rows)
{
    size_t row_size = g_array_get_element_size((GArray *)rows);
    uint64_t previous = 0;
    for (guint i = 0; i < rows->len; i++) {
        uint64_t value = 0; /* little-endian */
        memcpy(&value, rows->data + i * row_size + column->offset, column->size);
        put_number(numbers, column->is_sorted ? zigzag((int64_t)(value - previous)) : value);
        previous = value;
    }
}

void page_set_table(Page *page, const char *name, const Column *columns, const GArray *rows)
{
    for (const Column *column = columns; column->name; column++) {
        json_array_append_new(
            page->layout, json_pack("{s:s, s:s, s:I, s:b}", "table", name, "column", column->name,
                                    "rows", (json_int_t)rows->len, "isSorted", column->is_sorted));
        put_column(page->numbers, column, rows);
    }
}

static void write_data(const char *id, const char *bytes, size_t size, FILE *stream)
{
    uLongf packed_size = compressBound(size);
    g_autofree Bytef *packed = g_malloc(packed_size);
    if (compress2(packed, &packed_size, (const Bytef *)bytes, size, 4) != Z_OK)
        g_error("out of memory");
    g_autofree char *text = g_base64_encode(packed, packed_size);
    fprintf(stream, "<script type=\"application/octet-stream\" id=\"%s\">%s</script>\n", id, text);
}

static char *policy_hash(const unsigned char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof(digest);
    g_checksum_update(checksum, text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

void page_write(const Page *page, FILE *stream)
{
    g_autofree char *script_hash = policy_hash(kinds[page->kind].script);
    g_autofree char *style_hash = policy_hash(style);
    fprintf(stream,
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "script-src 'sha256-%s'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'; "
            "require-trusted-types-for 'script'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width\">\n"
            "<title>dial9</title>\n<style>%s</style>\n<body>\n"
            "<p id=\"status\" role=\"status\">Opening. This page needs JavaScript.</p>\n%s",
            script_hash, style_hash, style, kinds[page->kind].body);

    json_auto_t *head = json_pack("{s:O, s:O}", "values", page->values, "layout", page->layout);
    g_autofree char *text = json_dumps(head, JSON_COMPACT);
    write_data("head", text, strlen(text), stream);
    write_data("numbers", page->numbers->str, page->numbers->len, stream);
    fprintf(stream, "<script type=\"module\">%s</script>\n</html>\n", kinds[page->kind].script);
}

void page_write_flame_graph(const char *title, const char *folded, ProfileKind kind, FILE *stream)
{
    g_autoptr(Page) page = page_new(PAGE_FLAME_GRAPH);
    page_set(page, "title", page_text(title));
    page_set(page, "folded", text_json(folded));
    const char *unit = kind == PROFILE_CPU ? "samples" : kind == PROFILE_MEMORY ? "bytes" : "ns";
    page_set(page, "unit", json_string(unit));
    page_write(page, stream);
}
