/* Writes the file that LLDB reads a binary's code and names from. */
#pragma once

#include "source/intel_pt/capture.h"

/* A copy of the original if this machine has it, since that may have source lines. Otherwise an ELF
 * file of just the code and the symbols. The binary must be loaded, and have code. On failure it
 * returns -1 with errno set. */
int code_file_write(struct pt_binary *binary, int fd);
