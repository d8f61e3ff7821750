/* The doctor command: gathers the facts, runs every check, and prints the verdicts. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "cli/control/doctor/check.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/text.h"
#include "lib/kernel_needs.h"

#include <bpf/libbpf.h>

static const char *const outcome_names[] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_UNCHECKED] = "unchecked",
    [OUTCOME_WARNING] = "warning",
    [OUTCOME_FAILED] = "failed",
};

static Facts facts_gather(const char *socket_path, const char *config_path)
{
    libbpf_set_print(NULL);
    Facts facts = {.socket_path = socket_path, .btf = btf__parse_raw(KERNEL_BTF)};
    facts.config = config_load(config_path, NULL, &facts.config_error);
    g_autoptr(json_t) status = client_request(socket_path, "status", NULL, &facts.daemon_error);
    facts.daemon = json_incref(json_object_get(status, "daemon"));
    facts.sessions = json_incref(json_object_get(status, "sessions"));
    if (status && !facts.daemon)
        fail(&facts.daemon_error, ERROR_FAILED, "what answers on %s is not dial9d", socket_path);
    return facts;
}

static void facts_clear(Facts *facts)
{
    btf__free(facts->btf);
    config_free(facts->config);
    json_decref(facts->daemon);
    json_decref(facts->sessions);
    g_clear_error(&facts->config_error);
    g_clear_error(&facts->daemon_error);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Facts, facts_clear)

/* Appends to `results`, and returns how many failed. */
static unsigned run_checks(const Check *checks, const Facts *facts, json_t *results)
{
    unsigned failures = 0;
    for (const Check *check = checks; check->name; check++) {
        Verdict found = check->needs_daemon && !facts->daemon ? UNCHECKED("needs the daemon")
                                                              : check->run(facts);
        json_array_append_new(results, json_pack("{s:s, s:s, s:o, s:s?}", "name", check->name,
                                                 "outcome", outcome_names[found.outcome], "detail",
                                                 text_json(found.detail), "fix", found.fix));
        failures += found.outcome == OUTCOME_FAILED;
        g_free(found.detail);
        g_free(found.fix);
    }
    return failures;
}

static void print_results(const json_t *results)
{
    g_autoptr(Table) table = table_new("CHECK", "OUTCOME", "DETAIL", NULL);
    table_wrap_column(table, 2);
    size_t i;
    const json_t *result;
    json_array_foreach (results, i, result) {
        table_cell(table, "%s", reply_text(result, "name"));
        table_cell(table, "%s", reply_text(result, "outcome"));
        table_cell(table, "%s", reply_text(result, "detail"));
        if (*reply_text(result, "fix")) {
            table_cell(table, "%s", "");
            table_cell(table, "  fix:");
            table_cell(table, "%s", reply_text(result, "fix"));
        }
    }
    table_print(table, 0);
}

static bool run_doctor(Invocation *invocation, GError **error)
{
    g_autofree char *config_path = NULL;
    const GOptionEntry options[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &config_path,
         "Check this config (default: /etc/dial9/dial9d.conf)", "FILE"},
        {0},
    };
    invocation_add_options(invocation, options);
    if (!invocation_parse(invocation, error))
        return false;

    g_auto(Facts) facts = facts_gather(invocation->socket_path, config_path);
    json_t *results = json_array();
    unsigned failures = run_checks(host_checks, &facts, results);
    failures += run_checks(service_checks, &facts, results);
    g_autoptr(json_t) report = json_pack("{s:i, s:o}", "failed", failures, "checks", results);
    if (invocation->json)
        output_json(report);
    else
        print_results(results);
    return !failures || fail(error, ERROR_FAILED, "%u of the checks failed", failures);
}

const Command doctor_command = {
    .name = "doctor",
    .summary = "Check the host, the config and the daemon, and say how to fix them",
    .details = "It changes nothing, and says what it cannot check without root or a daemon.\n"
               "The exit status is 1 if a check fails.",
    .example = "sudo dial9ctl doctor",
    .prints_result = true,
    .run = run_doctor,
};
