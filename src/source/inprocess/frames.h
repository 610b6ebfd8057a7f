/* Joins the frame ends of one process, which any of its threads may write, into frames, and reports
 * them as spans for --on-frame. */
#pragma once

#include "source/inprocess/ring_reader.h"

/* What follows a program's last frame is its shutdown, so one that does not end gets this long. */
#define FRAME_HANG_NS (2 * SECOND)

/* Set the first group, and leave the rest zero. */
struct frames {
    const struct source_config *config;
    const struct source_host *host;
    pid_t pid;
    uint64_t serial; /* Below 2^48. No others of the recording have it. */

    VEC(struct frame_series *) series;
    VEC(struct frame_end) ends; /* Of this drain. */
};

/* False if the process has too many series. */
bool frames_add(struct frames *frames, const char *series, pid_t tid, uint64_t time_ns,
                bool is_stop);

/* The thread has lost events, so the frames that it began last are not measured. */
void frames_interrupt(struct frames *frames, pid_t tid, uint64_t time_ns);

/* The same for every thread. */
void frames_stop(struct frames *frames, uint64_t time_ns);

/* The open frames are not measured, and the series is in a frame that began no later than that. It
 * can fire the trigger, but is not stored, since its length is not known. */
void frames_resume(struct frames *frames, const char *series, pid_t tid, uint64_t time_ns);

/* After all the rings have been drained. With `stops`, what follows the last ends is no frame. */
void frames_settle(struct frames *frames, const struct ring_drain *drain, bool stops);
void frames_free(struct frames *frames);
