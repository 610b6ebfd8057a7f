/* Rebuilds an ELF file that cannot be opened from what a process has loaded of it. That is enough
 * to unwind through it, to name its exported functions, and to find its debug file by build id. */
#pragma once

#include "base/procfs.h"

/* A descriptor, or -1 if the memory cannot be read or does not hold such a file. */
int memory_image_open(pid_t tid, const struct mapped_file *file);

/* Whether the image was made of the same build as this mapping. */
bool memory_image_matches(int fd, pid_t tid, const struct mapped_file *file);
