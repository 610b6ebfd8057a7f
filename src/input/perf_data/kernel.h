/* Names the addresses of the recorded kernel: its image, its modules and its BPF programs. Symbols
 * come only from a kernel with the recorded build id, and are shifted by the recorded KASLR
 * offset. */
#pragma once

#include "code/symbols/symbols.h"
#include "input/perf_data/header.h"
#include "source/perf/decode/record.h"

struct kernel;

struct kernel *kernel_new(struct header *header);
void kernel_free(struct kernel *kernel);

/* Takes in a mapping record of the kernel's, or a PERF_RECORD_KSYMBOL. */
void kernel_map(struct kernel *kernel, const struct perf_record *record);

/* Its strings last until the next call. */
struct kernel_place {
    const char *path, *build_id;
    uint64_t address; /* Counted as function.start is: in a module with no names, from its start. */
    struct found_function function;
};

/* The first call loads the names, or warns that there are none. */
struct kernel_place kernel_find(struct kernel *kernel, uint64_t address);
