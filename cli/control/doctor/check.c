#include "cli/control/doctor/check.h"

Verdict verdict(Outcome outcome, const char *fix, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return (Verdict){outcome, detail, g_strdup(fix)};
}
