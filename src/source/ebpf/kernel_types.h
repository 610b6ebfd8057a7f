/* What the programs need to know about the running kernel's types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "source/ebpf/records.h"

struct btf;

/* Fills in the loader's part of `setup`. Returns a file of BTF for CO-RE, or -1.
 *
 * libbpf searches all of the kernel's types for each struct that the programs use, which takes
 * longer than loading them. The file has only the structs that `used` names. */
int kernel_types_read(const struct btf *used, struct ebpf_setup *setup, struct error *why);
