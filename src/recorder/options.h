/* What the user asks of a recording. */
#pragma once

#include "recorder/rv_file.h"
#include "source/source.h"

struct record_options {
    /* Ids or names of processes, or ids of threads, as the scope has it. It ends with NULL. */
    char *const *attach;
    const char *scope_name; /* What a wide scope is called, or NULL. */
    struct source_config source;
    const char *name; /* For the control socket; NULL to take the target's. */

    const char *output;
    const char *spool; /* A folder, or NULL. */
    uint64_t duration_ns;
    uint64_t snapshots, keep_slowest; /* With neither, the first trigger ends the recording. */
    const char *then;

    rv_converter convert; /* NULL if the output is an .rv file. */

    /* Tells the user what a saved recording holds: its triggers from `triggers_from_ns` on, or with
     * none of those, the whole. `path` is NULL if the file cannot be opened again. */
    void (*describe)(int rv_fd, const char *path, uint64_t triggers_from_ns);

    /* Gives a key that snapshots with the same main cause share, or 0 if that is not known. */
    uint64_t (*find_cause)(int rv_fd);
};
