/* A recording on its way to the user's file. There is always an .rv file that can be read back: the
 * output itself or, if that is a pipe or in another format, a scratch file. */
#pragma once

#include "base/output.h"

/* Writes an .rv file to the output, in the format that the output's name implies. */
typedef int (*rv_converter)(int rv_fd, const struct output *output, struct error *err);

struct rv_file {
    struct output output;
    rv_converter convert;
    int fd; /* Where the .rv file goes. */
};

/* `convert` may be NULL. Close the file even on failure. */
int rv_file_open(struct rv_file *file, const char *path, rv_converter convert, struct error *err);

/* Makes the error for a write to `fd` that has just failed. */
int rv_file_failed(const struct rv_file *file, struct error *err);

int rv_file_publish(struct rv_file *file, struct error *err);

/* "wrote NAME (SIZE)", which the caller frees. */
char *rv_file_describe(const struct rv_file *file);

/* All zeros counts as closed. */
void rv_file_close(struct rv_file *file);
