/* Reads a jitdump file, in which a JIT logs when it loads and moves each function. The format is in
 * the kernel's tools/perf/Documentation/jitdump-specification.txt. */
#pragma once

#include "code/runtimes/jit/jit_table.h"
#include "event/clock.h"

#define JITDUMP_RECORD_HEADER_SIZE 16

/* How far a file has been read. All zeros is its start. */
struct jitdump_position {
    uint64_t offset;
    bool has_foreign_clock;

    /* The last record's header, which has its time, to notice a file that was written anew. */
    uint64_t last_offset;
    uint8_t last_header[JITDUMP_RECORD_HEADER_SIZE];
};

struct jitdump_times {
    struct clock_pair monotonic; /* The present on CLOCK_MONOTONIC, then on the table's clock. */
    uint64_t born_ns;            /* No record can be older. */
    struct jit_moment unknown;   /* For a record whose own time cannot be believed. */
};

/* A JIT announces its file by mapping it as code, under a name like jit-123.dump. */
bool jitdump_is_marker(const char *path);

/* Adds the records that the first `size` bytes have gained, up to any damage. A file that was
 * begun again is read from its start. */
void jitdump_read(int fd, uint64_t size, struct jitdump_position *position, struct jit_table *table,
                  const struct jitdump_times *times);
