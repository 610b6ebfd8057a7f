/* What the commands that save a recording share. */
#pragma once

#include <stdint.h>

#include "recorder/rv_file.h"

/* Gives the function that converts a recording to the format that the path's suffix asks for, or
 * NULL if it is to stay an .rv file. */
rv_converter saving_converter(const char *path);

/* Prints the brief report of a saved recording on stderr, and with a `path`, what to run next.
 * Triggers before `triggers_from_ns` are not explained. If the file cannot be read, it prints
 * nothing. */
void saving_describe(int rv_fd, const char *path, uint64_t triggers_from_ns);

/* A key that snapshots with the same main cause share, or 0 if that is not known. */
uint64_t saving_find_cause(int rv_fd);
