/* The formats that a recording can be converted to. To add one, give it a file and a row in
 * export.c. */
#pragma once

#include "analysis/between.h"
#include "analysis/merged.h"
#include "input/input.h"

/* The inputs of a format that opens them itself, one at a time. */
struct export_inputs {
    char **paths; /* Ends with NULL. */
    struct between between;
    struct input *(*open)(void *context, const char *path, struct error *err);
    void (*close)(struct input *input);
    void *context;
};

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

    /* A format that holds reports has this in place of those. */
    int (*write_inputs)(const struct export_inputs *inputs, FILE *out, struct error *err);

    bool rereads;      /* It needs inputs that can be rewound. */
    const char *holds; /* Of a format that is made to be sent: what is private in it. */
};

/* Each gives NULL if there is none. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* Writes one input in a format that has `write` or `write_merged`. The caller checks `out` for
 * errors. */
int export_write(const struct export_format *format, struct input *input, struct range range,
                 FILE *out, struct error *err);

/* Each writes to a descriptor, which stays the caller's. `path` is for messages. */
int export_merged_to_fd(const struct export_format *format, const struct merged *merged, int fd,
                        const char *path, struct error *err);
int export_to_fd(const struct export_format *format, struct input *input, struct range range,
                 int fd, const char *path, struct error *err);
int export_inputs_to_fd(const struct export_format *format, const struct export_inputs *inputs,
                        int fd, const char *path, struct error *err);

int export_html(const struct export_inputs *inputs, FILE *out, struct error *err);
int export_jsonl(struct input *input, struct range range, FILE *out, struct error *err);
int export_perfetto(struct input *input, struct range range, FILE *out, struct error *err);
int export_lldb(struct input *input, const char *path, struct error *err);
void export_folded(const struct merged *merged, FILE *out);
void export_pprof(const struct merged *merged, FILE *out);
void export_svg(const struct merged *merged, FILE *out);
