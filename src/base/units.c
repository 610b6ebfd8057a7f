#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Small enough that sums of a few values, and a value added to a clock reading, cannot wrap. */
#define LARGEST_VALUE 1e18L

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit duration_units[] = {
    {"ns", 1},
    {"us", MICROSECOND},
    {"µs", MICROSECOND},
    {"μs", MICROSECOND},
    {"ms", MILLISECOND},
    {"s", SECOND},
    {"sec", SECOND},
    {"m", 60 * SECOND},
    {"min", 60 * SECOND},
    {"h", 3600 * SECOND},
    {"d", 86400 * SECOND},
    {0},
};

static const struct unit size_units[] = {
    {"", 1},     {"b", 1},     {"k", KIB}, {"kb", KIB}, {"kib", KIB}, {"m", MIB},
    {"mb", MIB}, {"mib", MIB}, {"g", GIB}, {"gb", GIB}, {"gib", GIB}, {0},
};

static const struct unit no_units[] = {{"", 1}, {0}};

static bool parse_scaled(const char *text, const char *digits, const struct unit *units,
                         uint64_t *result)
{
    char *end;
    long double number = strtold(text, &end);
    if (end == text || end != text + strspn(text, digits))
        return false;
    end += strspn(end, " ");
    for (const struct unit *unit = units; unit->name; unit++) {
        if (strcasecmp(end, unit->name) == 0 && number * unit->scale <= LARGEST_VALUE) {
            *result = (uint64_t)(number * unit->scale + 0.5L);
            return true;
        }
    }
    return false;
}

int parse_duration(const char *text, uint64_t *ns, struct error *err)
{
    if (parse_scaled(text, "0123456789.", duration_units, ns))
        return 0;
    return error_usage(err,
                       "'%s' is not a duration; give a number and a unit, as in 500us, 20ms, "
                       "1.5s or 2m",
                       text);
}

int parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    if (parse_scaled(text, "0123456789.", size_units, bytes))
        return 0;
    return error_usage(err, "'%s' is not a size; give one such as 32K, 64M or 1G", text);
}

int parse_count(const char *text, uint64_t *count, struct error *err)
{
    if (parse_scaled(text, "0123456789", no_units, count))
        return 0;
    return error_usage(err, "'%s' is not a whole number", text);
}

/* At most three significant digits, and no zeros after the point. */
static struct formatted with_unit(double value, const char *unit)
{
    struct formatted out;
    snprintf(out.text, sizeof out.text, value < 100 ? "%.3g %s" : "%.0f %s", value, unit);
    return out;
}

struct formatted format_duration(uint64_t ns)
{
    double value = (double)ns;
    if (ns == 0)
        return (struct formatted){"0"};
    if (value < 999.5)
        return with_unit(value, "ns");
    if (value < 999.5e3)
        return with_unit(value / 1e3, "us");
    if (value < 999.5e6)
        return with_unit(value / 1e6, "ms");
    if (ns < 600 * SECOND)
        return with_unit(value / 1e9, "s");
    return ns < 7200 * SECOND ? with_unit(value / 60e9, "min") : with_unit(value / 3600e9, "h");
}

struct formatted format_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB"};
    double value = (double)bytes;
    unsigned unit = 0;
    for (; value >= 1024 && unit < 3; unit++)
        value /= 1024;
    return with_unit(value, names[unit]);
}

struct formatted format_count(uint64_t count)
{
    char digits[24];
    struct formatted out = {0};
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from < size; from++) {
        if (from && (size - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

struct formatted format_weight(uint64_t weight)
{
    if (weight < 10000000)
        return format_count(weight);
    const char *prefix = "MGTPE";
    double scaled = (double)weight / 1e6;
    for (; scaled >= 1000; prefix++)
        scaled /= 1000;
    struct formatted out;
    snprintf(out.text, sizeof out.text, "%.1f %c", scaled, *prefix);
    return out;
}

struct formatted format_wall_time(uint64_t unix_ns)
{
    struct formatted out = {0};
    struct tm local = {0};
    time_t seconds = (time_t)(unix_ns / SECOND);
    localtime_r(&seconds, &local);
    size_t size = strftime(out.text, sizeof out.text, "%F %T", &local);
    snprintf(out.text + size, sizeof out.text - size, ".%03u",
             (unsigned)(unix_ns % SECOND / MILLISECOND));
    return out;
}
