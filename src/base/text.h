/* Makes names from programs and files safe to show. Needs text_init() first. */
#pragma once

#include <stdio.h>

/* Selects UTF-8, whatever the user's locale. */
void text_init(void);

#define MAX_TEXT_SIZE 16384

/* A copy in which each byte that is not part of valid UTF-8 has become U+FFFD. It has no more
 * characters than fit in MAX_TEXT_SIZE bytes. */
char *text_valid(const char *text);

/* Editors on Windows begin a file with one. */
const char *text_after_byte_order_mark(const char *text);

/* A copy for a terminal or a line-based format: control characters, direction overrides and
 * invalid bytes have become \xNN. */
char *text_printable(const char *text);

/* The columns that the printable form takes. */
size_t text_width(const char *text);

/* Prints the printable form. Past `width` columns its middle is left out. Returns the columns used.
 */
size_t text_print(FILE *out, const char *text, size_t width);

/* The same, padded to `width`. */
void text_print_padded(FILE *out, const char *text, size_t width);

/* A copy that a shell reads back as one word. */
char *text_shell_word(const char *text);

/* The edit distance between two names: insertions, deletions, changes and swaps of neighbours, in
 * any letter case. SIZE_MAX if their lengths differ by more than three, or `b` is very long. */
size_t text_distance(const char *a, const char *b);
