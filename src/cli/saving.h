/* What the commands that save a recording share. */
#pragma once

#include <stdint.h>

#include "recorder/rv_file.h"

/* NULL unless the path's suffix asks for another format than .rv. */
rv_converter saving_converter(const char *path);

/* A few lines of the report, on stderr. */
void saving_describe(int rv_fd, const char *path, uint64_t triggers_from_ns);
