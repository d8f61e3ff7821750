/* The two forms of a report. */
#pragma once

#include "cli/report/report_data.h"

void report_print(const Report *report);
json_t *report_json(const Report *report);
