/* What a perf.data file says about itself. The file form has that in sections before and after its
 * data; the pipe form has the same in records of their own. */
#pragma once

#include "input/input.h"
#include "input/perf_data/build_ids.h"
#include "input/perf_data/events.h"
#include "input/perf_data/stream.h"

/* Set `input`, whose info it fills in, and leave the rest zero. */
struct header {
    struct input *input;
    struct file_events events;
    struct build_ids build_ids;

    uint32_t intel_cpu[3]; /* Its family, model and stepping; or zeros. */

    uint64_t data_size; /* Or STREAM_TO_END. */
    bool is_unfinished; /* perf was killed, or is still writing. */
    bool is_incomplete; /* Some of the description is missing or malformed. */
    bool has_command;   /* The target is the recorded command, and not perf's own command line. */
    bool has_intel_pt;
    bool is_from_stat;   /* It holds counts, and no samples. */
    bool is_from_folder; /* Its samples are in other files. */
};

/* Leaves the file at its data. The file form is first copied to a scratch file if it comes through
 * a pipe. Free the header even on failure. */
int header_read(struct header *header, struct error *err);
void header_free(struct header *header);

/* Takes in a record of one of perf's own types, and any payload that follows it. */
void header_read_record(struct header *header, const struct raw_record *record,
                        struct stream *stream);
