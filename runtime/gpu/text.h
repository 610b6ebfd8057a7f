/* A growable string. All zeros is an empty one. If memory runs short, it stops growing and sets
 * `is_cut`. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gpu_text {
    char *bytes; /* Terminated, unless NULL. */
    size_t size, capacity;
    bool is_cut;
};

void gpu_text_add(struct gpu_text *text, const char *bytes, size_t size);
void gpu_text_add_string(struct gpu_text *text, const char *string);
__attribute__((format(printf, 2, 3))) void gpu_text_printf(struct gpu_text *text,
                                                           const char *format, ...);
__attribute__((format(printf, 2, 0))) void gpu_text_vprintf(struct gpu_text *text,
                                                            const char *format, va_list arguments);

/* Padded with zeros to `width`. */
void gpu_text_add_number(struct gpu_text *text, uint64_t number, unsigned width);

/* In quotes. Bytes that are not UTF-8 become U+FFFD. */
void gpu_text_add_json(struct gpu_text *text, const char *string);

/* For a line that may reach a terminal: control characters but the tab are spelled as \x1b. */
void gpu_text_add_plain(struct gpu_text *text, const char *string);

/* In quotes, if it needs them. */
void gpu_text_add_csv(struct gpu_text *text, const char *string);

void gpu_text_clear(struct gpu_text *text);
void gpu_text_free(struct gpu_text *text);
