/* The checks of `dial9ctl doctor`. None changes anything, and none needs root or a daemon. */
#pragma once

#include "lib/config/config.h"

#include <bpf/btf.h>

/* What several checks look at. A pointer is NULL if its fact could not be found out. */
typedef struct Facts {
    const char *socket_path;
    struct btf *btf;
    Config *config;
    GError *config_error;
    json_t *daemon; /* from the status reply, like `sessions` */
    json_t *sessions;
    GError *daemon_error;
} Facts;

typedef enum Outcome {
    OUTCOME_OK,
    OUTCOME_UNCHECKED,
    OUTCOME_WARNING, /* recording works, but less well than it could */
    OUTCOME_FAILED,
} Outcome;

typedef struct Verdict {
    Outcome outcome;
    char *detail;
    char *fix; /* what to do about a warning or a failure */
} Verdict;

Verdict verdict(Outcome outcome, const char *fix, const char *format, ...) G_GNUC_PRINTF(3, 4);

#define PASSED(...) verdict(OUTCOME_OK, NULL, __VA_ARGS__)
#define UNCHECKED(...) verdict(OUTCOME_UNCHECKED, NULL, __VA_ARGS__)
#define WARNED(fix, ...) verdict(OUTCOME_WARNING, fix, __VA_ARGS__)
#define FAILED(fix, ...) verdict(OUTCOME_FAILED, fix, __VA_ARGS__)

typedef struct Check {
    const char *name;
    Verdict (*run)(const Facts *facts);
    bool needs_daemon; /* the check runs only if the daemon has answered */
} Check;

/* Each list of checks ends with {0}. */
extern const Check host_checks[];
extern const Check service_checks[];
