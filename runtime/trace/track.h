/* Rows of the timeline that are no thread's, such as a GPU's queue. Their events may be written
 * long after they happened. One thread at a time may use a track.
 *
 * Times are CLOCK_MONOTONIC and should not go backwards on a track; one that does is taken as the
 * time before it. Slices nest. An instant is a slice that ends when it begins. Nothing here waits:
 * while no recorder is attached it does nothing, and what does not fit is counted as loss. */
#pragma once

#include "rearview/trace.h"
#include "trace/writer.h"

/* Set the names, which must outlive it, and leave the rest zero. `group` may be NULL. Two tracks of
 * a process that are open together need different names. */
struct track {
    const char *group, *name;

    struct writer writer;
    uint32_t generation;
};

void track_begin(struct track *track, uint64_t time_ns, const struct slice_detail *detail);
void track_end(struct track *track, uint64_t time_ns);

/* `reason` says what `count` counts: "GPU events without a timestamp". */
void track_loss(struct track *track, uint64_t time_ns, uint64_t count, const char *reason);

/* Whether the recorder is far behind. A worker may then sleep a millisecond or two, though never
 * until this changes: the recorder may be gone. */
bool track_is_backlogged(const struct track *track);

/* It may be used again afterwards. */
void track_close(struct track *track);
