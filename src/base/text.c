#include "base/text.h"

#include <locale.h>
#include <stdbool.h>
#include <wchar.h>
#include <wctype.h>

#include "base/buffer.h"

#define LONGEST_COMPARED 128

void text_init(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

/* The size of the character at `text`, or 0 if there is none that is valid. */
static size_t decode(const char *text, wchar_t *character)
{
    *character = (unsigned char)*text;
    if (*character < 0x80)
        return 1;
    size_t size = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    return size <= 4 && *character <= 0x10ffff ? size : 0;
}

char *text_valid(const char *text)
{
    size_t ascii_size = 0;
    while (ascii_size < MAX_TEXT_SIZE && (signed char)text[ascii_size] > 0)
        ascii_size++;
    struct buffer out = {0};
    vec_reserve(&out, ascii_size + 1);
    buffer_bytes(&out, text, ascii_size);
    for (text += ascii_size; *text;) {
        size_t size = decode(text, &(wchar_t){0});
        if (out.count + (size ?: 3) > MAX_TEXT_SIZE)
            break;
        buffer_bytes(&out, size ? text : "\uFFFD", size ? size : 3);
        text += MAX(size, 1);
    }
    buffer_string(&out, "");
    return (char *)out.items;
}

const char *text_after_byte_order_mark(const char *text)
{
    return strncmp(text, "\uFEFF", 3) == 0 ? text + 3 : text;
}

static bool is_harmless(wchar_t c)
{
    bool turns_direction = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return iswprint((wint_t)c) && !turns_direction;
}

char *text_printable(const char *text)
{
    struct buffer out = {0};
    while (*text) {
        wchar_t character;
        size_t size = decode(text, &character);
        if (size && is_harmless(character)) {
            buffer_bytes(&out, text, size);
            text += size;
        } else {
            char escape[8];
            snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)*text++);
            buffer_bytes(&out, escape, 4);
        }
    }
    buffer_string(&out, "");
    return (char *)out.items;
}

/* Steps over printable text while it fits in `limit` columns, and counts them. */
static const char *advance(const char *text, size_t limit, size_t *columns)
{
    for (*columns = 0; *text;) {
        wchar_t character;
        size_t size = decode(text, &character);
        size_t width = (size_t)abs(wcwidth(character));
        if (*columns + width > limit)
            break;
        *columns += width;
        text += MAX(size, 1);
    }
    return text;
}

size_t text_width(const char *text)
{
    char *safe = text_printable(text);
    size_t columns;
    advance(safe, SIZE_MAX, &columns);
    free(safe);
    return columns;
}

size_t text_print(FILE *out, const char *text, size_t width)
{
    char *safe = text_printable(text);
    size_t columns = text_width(text);
    width = MAX(width, 4);
    if (columns <= width) {
        fputs(safe, out);
    } else {
        size_t head, skipped;
        const char *head_end = advance(safe, (width - 3) / 2, &head);
        const char *tail = advance(head_end, columns - width + 3, &skipped);
        if (skipped < columns - width + 3) /* A wide character straddles the cut. */
            tail = advance(head_end, columns - width + 4, &skipped);
        fprintf(out, "%.*s...%s", (int)(head_end - safe), safe, tail);
        columns = columns - skipped + 3;
    }
    free(safe);
    return columns;
}

void text_print_padded(FILE *out, const char *text, size_t width)
{
    for (size_t used = text_print(out, text, width); used < width; used++)
        fputc(' ', out);
}

char *text_shell_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (*text && !text[strspn(text, plain)])
        return must_strdup(text);
    struct buffer out = {0};
    buffer_bytes(&out, "'", 1);
    for (; *text; text++)
        buffer_bytes(&out, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_string(&out, "'");
    return (char *)out.items;
}

size_t text_distance(const char *a, const char *b)
{
    size_t a_size = strlen(a), b_size = strlen(b), rows[3][LONGEST_COMPARED + 1];
    if (b_size > LONGEST_COMPARED || MAX(a_size, b_size) - MIN(a_size, b_size) > 3)
        return SIZE_MAX;
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1,
                         above[j - 1] + (strncasecmp(a + i - 1, b + j - 1, 1) != 0));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}
