/* The spike that a snapshot was saved for, and its main cause. Only the chunks around the spike are
 * unpacked, so this is quick enough for a folder of snapshots. */
#pragma once

#include "analysis/causes/rows.h"
#include "input/input.h"

/* Its text and stacks belong to the input's catalog. */
struct spike {
    struct event trigger; /* Of type 0 if the input has none. */
    const char *summary;

    /* For a call or a crash, which have no length, this has only a stack and a phrase. */
    struct cause cause;
};

/* Finds the longest trigger that does not belong to an earlier snapshot; a crash comes before any.
 * The input must be rereadable, and is read twice. */
int spike_read(struct input *input, struct spike *spike, struct error *err);

/* A hash that spikes with the same cause share, from one run to the next. 0 if there is no spike.
 */
uint64_t spike_key(const struct catalog *catalog, const struct spike *spike);
