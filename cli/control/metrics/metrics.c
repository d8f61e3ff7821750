/* The metrics command, which writes version 0.0.4 of Prometheus's text format. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "cli/control/metrics/families.h"
#include "cli/files/output_file.h"
#include "lib/base/text.h"

#define REAL_DIGITS 15

/* The format also escapes newlines in a label, but printable text has none. */
static void write_label(FILE *stream, const char *name, const char *value)
{
    g_autofree char *printable = text_printable(value);
    g_autoptr(GString) escaped = g_string_new(printable);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    fprintf(stream, "%s=\"%s\"", name, escaped->str);
}

static void write_sample(FILE *stream, const json_t *sample)
{
    fputs(reply_text(sample, "name"), stream);
    json_t *labels = json_object_get(sample, "labels");
    char separator = '{';
    const char *name;
    const json_t *value;
    json_object_foreach (labels, name, value) {
        fputc(separator, stream);
        write_label(stream, name, json_string_value(value));
        separator = ',';
    }
    fputs(json_object_size(labels) ? "} " : " ", stream);
    json_dumpf(json_object_get(sample, "value"), stream,
               JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS));
    fputc('\n', stream);
}

static void write_text(FILE *stream, const json_t *families)
{
    size_t i;
    const json_t *family;
    json_array_foreach (families, i, family) {
        const char *name = reply_text(family, "name");
        fprintf(stream, "# HELP %s %s\n", name, reply_text(family, "help"));
        fprintf(stream, "# TYPE %s %s\n", name, reply_text(family, "type"));
        size_t j;
        const json_t *sample;
        json_array_foreach (json_object_get(family, "samples"), j, sample)
            write_sample(stream, sample);
    }
}

static void write_json(FILE *stream, json_t *families)
{
    g_autoptr(json_t) result = json_pack("{s:O}", "metrics", families);
    json_dumpf(result, stream,
               JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REAL_DIGITS));
    fputc('\n', stream);
}

static bool run_metrics(Invocation *invocation, GError **error)
{
    g_autofree char *path = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path,
         "Replace this file in one step, as a textfile collector needs", "FILE"},
        {0},
    };
    invocation_add_options(invocation, options);
    if (!invocation_parse(invocation, error))
        return false;
    g_autoptr(json_t) status = client_request(invocation->socket_path, "status", NULL, error);
    g_autoptr(OutputFile) file = status ? output_file_open(path ? path : "-", error) : NULL;
    if (!file)
        return false;

    g_autoptr(json_t) families = metric_families(status);
    if (invocation->json)
        write_json(output_file_stream(file), families);
    else
        write_text(output_file_stream(file), families);
    return output_file_commit(file, error);
}

const Command metrics_command = {
    .name = "metrics",
    .summary = "Print the figures of the daemon and its sessions for Prometheus",
    .example = "sudo dial9ctl metrics -o /var/lib/prometheus/node-exporter/dial9.prom",
    .prints_result = true,
    .run = run_metrics,
};
