#include "gpu/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct gpu_text *text, size_t more)
{
    if (text->is_cut)
        return false;
    if (more < text->capacity - text->size)
        return true;
    size_t capacity = 2 * text->capacity + more + 256;
    char *bytes = realloc(text->bytes, capacity);
    if (!bytes) {
        text->is_cut = true;
        return false;
    }
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void gpu_text_add(struct gpu_text *text, const char *bytes, size_t size)
{
    if (!reserve(text, size))
        return;
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void gpu_text_add_string(struct gpu_text *text, const char *string)
{
    gpu_text_add(text, string, strlen(string));
}

void gpu_text_vprintf(struct gpu_text *text, const char *format, va_list arguments)
{
    for (size_t wanted = 64; reserve(text, wanted);) {
        va_list copy;
        va_copy(copy, arguments);
        size_t room = text->capacity - text->size;
        int length = vsnprintf(text->bytes + text->size, room, format, copy);
        va_end(copy);
        if (length >= 0 && (size_t)length < room) {
            text->size += length;
            return;
        }
        text->bytes[text->size] = '\0';
        if (length < 0)
            return;
        wanted = length;
    }
}

void gpu_text_printf(struct gpu_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    gpu_text_vprintf(text, format, arguments);
    va_end(arguments);
}

void gpu_text_add_number(struct gpu_text *text, uint64_t number, unsigned width)
{
    char digits[20];
    size_t count = 0;
    do {
        digits[sizeof(digits) - ++count] = '0' + number % 10;
        number /= 10;
    } while (count < sizeof(digits) && (number || count < width));
    gpu_text_add(text, digits + sizeof(digits) - count, count);
}

/* The length of the well-formed character of several bytes that starts here, or 0. */
static size_t utf8_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    uint32_t code = *at & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0
                                                                                        : length;
}

void gpu_text_add_json(struct gpu_text *text, const char *string)
{
    gpu_text_add(text, "\"", 1);
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        size_t length = 0;
        while (at[length] >= ' ' && at[length] < 0x7f && at[length] != '"' && at[length] != '\\')
            length++;
        if (length || (length = utf8_length(at)))
            gpu_text_add(text, (const char *)at, length);
        else if (*at == '"' || *at == '\\')
            gpu_text_printf(text, "\\%c", *at);
        else
            gpu_text_printf(text, "\\u%04x", *at < 0x80 ? *at : 0xfffd);
        at += length ? length : 1;
    }
    gpu_text_add(text, "\"", 1);
}

void gpu_text_add_plain(struct gpu_text *text, const char *string)
{
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        size_t length = 0;
        while ((at[length] >= ' ' && at[length] != 0x7f) || at[length] == '\t')
            length++;
        if (length)
            gpu_text_add(text, (const char *)at, length);
        else
            gpu_text_printf(text, "\\x%02x", *at);
        at += length ? length : 1;
    }
}

void gpu_text_add_csv(struct gpu_text *text, const char *string)
{
    if (!strpbrk(string, ",\"\r\n")) {
        gpu_text_add_string(text, string);
        return;
    }
    gpu_text_add(text, "\"", 1);
    for (; *string; string++)
        gpu_text_add(text, *string == '"' ? "\"\"" : string, *string == '"' ? 2 : 1);
    gpu_text_add(text, "\"", 1);
}

void gpu_text_clear(struct gpu_text *text)
{
    text->size = 0;
    text->is_cut = false;
    if (text->bytes)
        text->bytes[0] = '\0';
}

void gpu_text_free(struct gpu_text *text)
{
    free(text->bytes);
    *text = (struct gpu_text){0};
}
