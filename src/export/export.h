/* The formats that a recording can be converted to. To add one, give it a file and a row in
 * export.c. */
#pragma once

#include "input/input.h"

struct export_format {
    const char *name;
    const char *suffixes[4];
    bool is_binary;

    /* Reads the input and writes to `out`. The caller checks `out` for errors. */
    int (*write)(struct input *input, struct range range, FILE *out, struct error *err);
};

/* Each gives NULL if there is none. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* Writes to a descriptor, which stays the caller's. `path` is for messages. */
int export_to_fd(const struct export_format *format, struct input *input, struct range range,
                 int fd, const char *path, struct error *err);

int export_jsonl(struct input *input, struct range range, FILE *out, struct error *err);
int export_folded(struct input *input, struct range range, FILE *out, struct error *err);
int export_perfetto(struct input *input, struct range range, FILE *out, struct error *err);
