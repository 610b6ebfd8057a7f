/* Joins the frame ends of one process, which any of its threads may write, into frames, and reports
 * them as spans for --on-frame. */
#pragma once

#include "source/inprocess/ring_reader.h"

/* Set the first two, and leave the rest zero. */
struct frames {
    const struct ring_host *host;
    const struct segment_view *segment;

    VEC(struct frame_series *) series;
    VEC(struct frame_end) ends; /* Of this drain. */
};

/* False if the process has too many series. */
bool frames_add(struct frames *frames, const char *series, pid_t tid, uint64_t time_ns,
                bool is_stop);

/* The thread has lost events, so the frames that it began last are not measured. */
void frames_interrupt(struct frames *frames, pid_t tid, uint64_t time_ns);

/* After all the rings have been drained. */
void frames_settle(struct frames *frames, const struct ring_drain *drain);
void frames_free(struct frames *frames);
