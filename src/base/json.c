#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* There is always room for this much: a number or an escape, and the punctuation around it. */
#define SPARE 48

static void flush(struct json *json)
{
    fwrite_unlocked(json->text, 1, json->size, json->out);
    json->size = 0;
}

static void put_char(struct json *json, char character)
{
    json->text[json->size++] = character;
}

static void make_room(struct json *json)
{
    if (json->size > sizeof json->text - SPARE)
        flush(json);
}

static void end_value(struct json *json)
{
    if (!json->depth)
        flush(json);
}

static void put_word(struct json *json, const char *word)
{
    while (*word)
        put_char(json, *word++);
    end_value(json);
}

static bool is_plain(unsigned char byte)
{
    static const bool is_special[256] = {
        [0 ... 0x1f] = true, ['"'] = true, ['\\'] = true, [0x7f] = true, [0xc2] = true};
    return !is_special[byte];
}

static void put_string(struct json *json, const char *text)
{
    put_char(json, '"');
    for (const unsigned char *at = (const unsigned char *)text;; at++) {
        size_t size = json->size;
        while (is_plain(*at) && size < sizeof json->text - SPARE)
            json->text[size++] = (char)*at++;
        json->size = size;
        make_room(json);
        if (!*at)
            break;
        /* DEL and U+0080 to U+009F are legal in JSON, but terminals act on them. */
        bool is_wide_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        at += is_wide_control;
        if (is_wide_control || *at < 0x20 || *at == 0x7f) {
            json->size += (size_t)snprintf(json->text + json->size, SPARE, "\\u%04x", *at);
            continue;
        }
        if (*at == '"' || *at == '\\')
            put_char(json, '\\');
        put_char(json, (char)*at);
    }
    put_char(json, '"');
}

static void put_digits(struct json *json, uint64_t number)
{
    char digits[2 * 20] = "", *end = digits + 20, *at = end;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    memcpy(json->text + json->size, at, 20);
    json->size += (size_t)(end - at);
    end_value(json);
}

static void begin_value(struct json *json, const char *key)
{
    make_room(json);
    if (json->needs_comma)
        put_char(json, ',');
    json->needs_comma = true;
    if (key) {
        put_string(json, key);
        put_char(json, ':');
    }
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    put_char(json, bracket);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    make_room(json);
    put_char(json, bracket);
    json->depth--;
    json->needs_comma = true;
    end_value(json);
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
        put_string(json, text);
    put_word(json, text ? "" : "null");
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    put_digits(json, number);
}

void json_signed(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key);
    if (number < 0)
        put_char(json, '-');
    put_digits(json, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void json_double(struct json *json, const char *key, double number)
{
    begin_value(json, key);
    char text[32];
    /* Fifteen digits keep 0.1 short, and seventeen always read back as the same number. */
    snprintf(text, sizeof text, "%.15g", number);
    if (strtod(text, NULL) != number)
        snprintf(text, sizeof text, "%.17g", number);
    put_word(json, isfinite(number) ? text : "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    put_word(json, value ? "true" : "false");
}
