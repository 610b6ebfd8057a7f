/* Writes snapshots to files, and says so. */
#pragma once

#include "recorder/options.h"
#include "store/store.h"

/* Leaves `output` open and published, or else closed. */
int save_snapshot(struct snapshot *snapshot, const char *path, const struct record_options *options,
                  struct output *output, struct error *err);

/* Says that the file has been written, and what it holds. `rv_fd` is -1 if it cannot be read back.
 */
void save_announce(const struct output *output, int rv_fd, const struct record_options *options);

/* Adds how the command ended to a finished .rv file. */
void save_outcome(const struct output *output, const struct recording_info *info);
