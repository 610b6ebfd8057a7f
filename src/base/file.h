/* Small operations on files. Failures leave errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

/* Closes the descriptor unless it is -1 already, and makes it -1. */
void file_close(int *fd);

/* Gives back the descriptor, which may be -1, if it is wanted. Otherwise closes it and gives -1. */
int file_keep_if(int fd, bool is_wanted);

/* Raises the soft limit on open files, which is low for select()'s sake, to the hard limit. Child
 * processes inherit it, so start them first. */
void file_raise_limit(void);

/* Whether that many more files can be opened. */
bool file_has_room(size_t count);

int file_write_all(int fd, const void *bytes, size_t size);

/* Copies from the current position of `from` to its end. */
int file_copy(int from, int to);

/* Reads the start of a file into `text` and ends it with a NUL. Returns the length, or -1. */
ssize_t file_read_text(char *text, size_t capacity, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* The number that a sysctl or sysfs file holds. */
long file_read_number(const char *path, long fallback);

/* Opens for reading, but never a device or a FIFO, whatever a traced program calls its files. */
int file_open_regular(const char *path);

/* Opens the file behind a descriptor afresh, if it is a regular one. `fd` may be an O_PATH one. */
int file_reopen_regular(int fd, int flags);

/* A file with no name, in $TMPDIR or /tmp. */
int file_open_scratch(struct error *err);

bool path_has_suffix(const char *path, const char *suffix);

/* The part after the last slash. */
const char *path_base(const char *path);
