#include "lib/base/units.h"

#include "lib/base/clock.h"

typedef struct Unit {
    uint64_t scale;
    const char *names[4]; /* the first is the one that is printed */
} Unit;

typedef struct Quantity {
    const char *noun;
    const char *examples;
    int (*compare_names)(const char *, const char *);
    Unit units[8]; /* smallest first, up to one whose scale is 0 */
} Quantity;

static const Quantity durations = {
    .noun = "duration",
    .examples = "500us, 20ms, 1.5s, 5m or 2h",
    .compare_names = strcmp,
    .units = {{1, {"ns"}},
              {NS_PER_US, {"us", "\u00b5s", "\u03bcs"}},
              {NS_PER_MS, {"ms"}},
              {NS_PER_S, {"s"}},
              {60 * NS_PER_S, {"min", "m"}},
              {3600 * NS_PER_S, {"h"}},
              {86400 * NS_PER_S, {"d"}}},
};

static const Quantity sizes = {
    .noun = "size",
    .examples = "512K, 64M or 1GiB",
    .compare_names = g_ascii_strcasecmp,
    .units = {{1, {"B", ""}},
              {UINT64_C(1) << 10, {"KiB", "K", "KB"}},
              {UINT64_C(1) << 20, {"MiB", "M", "MB"}},
              {UINT64_C(1) << 30, {"GiB", "G", "GB"}},
              {UINT64_C(1) << 40, {"TiB", "T", "TB"}}},
};

static const Unit *find_unit(const Quantity *quantity, const char *name)
{
    for (const Unit *unit = quantity->units; unit->scale; unit++)
        for (const char *const *known = unit->names; *known; known++)
            if (quantity->compare_names(*known, name) == 0)
                return unit;
    return NULL;
}

/* Works in integers, from the last digit to the first, so that 0.3s is exactly 300 ms. */
static uint64_t scale_fraction(const char *digits, size_t count, uint64_t scale)
{
    uint64_t value = 0;
    while (count--)
        value = (value + (uint64_t)(digits[count] - '0') * scale) / 10;
    return value;
}

static bool quantity_parse(const Quantity *quantity, const char *text, uint64_t *result,
                           GError **error)
{
    size_t whole_digits = strspn(text, G_CSET_DIGITS);
    const char *fraction = text + whole_digits + (text[whole_digits] == '.');
    size_t fraction_digits = strspn(fraction, G_CSET_DIGITS);
    const char *name = fraction + fraction_digits;
    /* Zero is the same in every unit, so it needs none. */
    name = g_str_equal(text, "0") ? quantity->units[0].names[0] : name + strspn(name, " ");
    const Unit *unit = find_unit(quantity, name);
    if (!unit || whole_digits + fraction_digits == 0)
        return fail(error, ERROR_USAGE, "'%s' is not a %s; write one like %s", text, quantity->noun,
                    quantity->examples);

    /* The result has to fit a JSON integer, which is signed. */
    int64_t value;
    if (__builtin_mul_overflow(g_ascii_strtoull(text, NULL, 10), unit->scale, &value) ||
        __builtin_add_overflow(value, scale_fraction(fraction, fraction_digits, unit->scale),
                               &value))
        return fail(error, ERROR_USAGE, "the %s '%s' is too large", quantity->noun, text);
    *result = (uint64_t)value;
    return true;
}

/* Three significant digits, in the largest unit in which the value rounds to 1 or more. */
static UnitText quantity_text(const Quantity *quantity, uint64_t value)
{
    const Unit *unit = quantity->units;
    while (unit[1].scale && (double)value >= 0.9995 * (double)unit[1].scale)
        unit++;

    double scaled = (double)value / (double)unit->scale;
    int decimals = unit->scale == 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    UnitText result;
    g_snprintf(result.text, sizeof result.text, "%.*f %s", decimals, scaled, unit->names[0]);
    return result;
}

bool duration_parse(const char *text, uint64_t *duration_ns, GError **error)
{
    return quantity_parse(&durations, text, duration_ns, error);
}

bool size_parse(const char *text, uint64_t *bytes, GError **error)
{
    return quantity_parse(&sizes, text, bytes, error);
}

UnitText duration_text(uint64_t duration_ns)
{
    return quantity_text(&durations, duration_ns);
}

UnitText size_text(uint64_t bytes)
{
    return quantity_text(&sizes, bytes);
}
