/* The formats that a recording can be converted to. To add one, give it a file and a row in
 * export.c. */
#pragma once

#include "analysis/merged.h"
#include "input/input.h"

struct export_format {
    const char *name;
    const char *suffixes[4];
    bool is_binary;

    /* Reads the input and writes to `out`. The caller checks `out` for errors. */
    int (*write)(struct input *input, struct range range, FILE *out, struct error *err);

    /* A format that holds only totals has this in place of `write`, and can merge several inputs.
     */
    void (*write_merged)(const struct merged *merged, FILE *out);
    bool compares; /* It shows a range against the rest. */

    /* A format that is a folder has this in place of either. It is written whole or not at all. */
    int (*write_folder)(struct input *input, const char *path, struct error *err);
};

/* Each gives NULL if there is none. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* Writes one input in any format. The caller checks `out` for errors. */
int export_write(const struct export_format *format, struct input *input, struct range range,
                 FILE *out, struct error *err);

/* Each writes to a descriptor, which stays the caller's. `path` is for messages. */
int export_merged_to_fd(const struct export_format *format, const struct merged *merged, int fd,
                        const char *path, struct error *err);
int export_to_fd(const struct export_format *format, struct input *input, struct range range,
                 int fd, const char *path, struct error *err);

int export_jsonl(struct input *input, struct range range, FILE *out, struct error *err);
int export_perfetto(struct input *input, struct range range, FILE *out, struct error *err);
int export_lldb(struct input *input, const char *path, struct error *err);
void export_folded(const struct merged *merged, FILE *out);
void export_pprof(const struct merged *merged, FILE *out);
void export_svg(const struct merged *merged, FILE *out);
