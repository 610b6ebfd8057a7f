#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void put_string(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        /* DEL and U+0080 to U+009F are legal in JSON, but terminals act on them. */
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            fprintf(out, "\\u%04x", *++at);
        else if (*at < 0x20 || *at == 0x7f)
            fprintf(out, "\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else
            putc_unlocked(*at, out);
    }
    putc_unlocked('"', out);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        putc_unlocked(',', json->out);
    json->needs_comma = true;
    if (key) {
        put_string(json->out, key);
        putc_unlocked(':', json->out);
    }
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc_unlocked(bracket, json->out);
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    putc_unlocked(bracket, json->out);
    json->needs_comma = true;
}

void json_end_line(struct json *json)
{
    putc_unlocked('\n', json->out);
    json->needs_comma = false;
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        put_string(json->out, text);
    else
        fputs("null", json->out);
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRIu64, number);
}

void json_signed(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRId64, number);
}

void json_double(struct json *json, const char *key, double number)
{
    begin_value(json, key);
    char text[32];
    /* Fifteen digits keep 0.1 short, and seventeen always read back as the same number. */
    snprintf(text, sizeof text, "%.15g", number);
    if (strtod(text, NULL) != number)
        snprintf(text, sizeof text, "%.17g", number);
    fputs(isfinite(number) ? text : "null", json->out);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}
