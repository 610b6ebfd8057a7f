/* Draws slices and counters. There can be many millions, so they are written as the input is read,
 * each lane in a sequence of its own where times are small steps. Set `trace` and leave the rest
 * zero. */
#pragma once

#include "analysis/tracks.h"
#include "export/perfetto/trace.h"

struct slices {
    struct trace *trace;
    uint64_t start_ns; /* Set before the first slice. */
    VEC(struct slice_lane) lanes;
    VEC(bool) counters; /* By track: whether it has been described. */
};

struct track_listener slices_listener(struct slices *slices);

/* Describes the tracks, now that the threads' names are final. */
void slices_finish(struct slices *slices);
