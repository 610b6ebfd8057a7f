/* The folder that --spool writes. It holds a marker file, and segments that are numbered from 1.
 * What earlier runs left is in folders of the same kind inside it: `ended` for the last one that
 * ended in order, and `interrupted-N` for the last few that did not. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/units.h"

bool spool_is_folder(const char *path);

/* Joins the folder's segments into one .rv file with no name, and returns its descriptor. It leaves
 * out records that are torn, as by a power cut. */
int spool_folder_join(const char *path, struct error *err);

/* Makes the folder if need be, locks it, and moves an earlier run's segments aside. Returns the
 * folder's descriptor. The lock lasts until `marker_fd` is closed, even on failure. */
int spool_folder_take(const char *path, int *marker_fd, struct error *err);

/* Records that the run has ended in order. */
void spool_folder_mark_ended(int marker_fd);

struct formatted spool_segment_name(uint64_t number);
