/* A file that the workers of one or more contexts print to.
 *
 * A format may need an ending, as JSON does. A regular file gets it with every write, and the next
 * write covers it, so the file is whole even if the program is killed. Stdout and pipes get it when
 * the program exits. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "gpu/text.h"

struct gpu_output {
    struct gpu_output *next;
    int fd; /* -1 once it has ended or failed. */
    bool is_stdout, can_rewind, is_shared;
    off_t size; /* Without the ending. */
    const char *ending;
    struct gpu_text pending;

    /* For JSON, whose frames do not nest: which context's frame is open. */
    bool has_frames, is_in_frame;
    uint32_t context_id, frame;
};

/* The output that the settings name for this context. A new one is given `opening` and `ending`.
 * NULL, after a message, if it cannot be opened. */
struct gpu_output *gpu_output_open(uint32_t context_id, const char *opening, const char *ending);
void gpu_output_close(struct gpu_output *output);

/* Hold the lock to use an output's members, and to write. */
void gpu_outputs_lock(void);
void gpu_outputs_unlock(void);

/* Writes what is pending. */
void gpu_output_write(struct gpu_output *output);
