#include "cli/ship/key.h"

#include "lib/base/clock.h"
#include "lib/events/labels.h"

/* A key may have 1,024 bytes, and where the server keeps it as a path, 255 between slashes. */
#define MAX_VALUE_BYTES 180
#define HASH_DIGITS 16

char *process_service(const TraceProcess *process, const char *session)
{
    return process_label(process, "service") ?: g_strdup(session);
}

/* A value that is too long keeps its start, and a hash tells it from others that start so. */
static void append_value(GString *key, const char *before, const char *value)
{
    g_autofree char *escaped = g_uri_escape_string(value, NULL, false);
    g_string_append(key, before);
    if (strlen(escaped) <= MAX_VALUE_BYTES) {
        g_string_append(key, escaped);
        return;
    }
    int kept = MAX_VALUE_BYTES - HASH_DIGITS - 1;
    while (escaped[kept - 1] == '%' || escaped[kept - 2] == '%')
        kept--;
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, value, -1);
    g_string_append_printf(key, "%.*s~%.*s", kept, escaped, HASH_DIGITS, hash);
}

char *trace_key(const KeyParts *parts)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(parts->wall_ns / (int64_t)NS_PER_S);
    g_autofree char *date = g_date_time_format(time, "%F");
    g_autofree char *minute = g_date_time_format(time, "%H%M");
    GString *key = g_string_new("version=1");
    append_value(key, "/date=", date);
    append_value(key, "/service=", parts->service);
    append_value(key, "/time=", minute);
    append_value(key, "/instance=", parts->host);
    append_value(key, "/boot=", parts->boot_id);
    g_string_append_printf(key, "/%" G_GINT64_FORMAT, g_date_time_to_unix(time));
    append_value(key, "-", parts->name);
    return g_string_free(key, false);
}
