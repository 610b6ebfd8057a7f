/* A log of one CPU's latest context switches. A per-core trace does not say which thread ran, so it
 * is split among threads by these times. */
#pragma once

#include "source/perf/rings/event_set.h"

/* From `time_ns` on. The ids are 0 for nobody, or nobody that is known. */
struct timeslice {
    uint64_t time_ns;
    pid_t pid, tid;
};

struct switch_log {
    int fd;
    struct perf_event_attr attr;
    struct ring ring;
    VEC(struct timeslice) timeslices; /* The latest, in time order. */
    size_t max_timeslices;
    struct timeslice current; /* With time 0 until the first record. */
    bool is_logging;
    uint64_t lost_count;
};

/* It follows the CPU from now on, and logs once it is resumed. `epoll_fd` becomes readable when a
 * drain is due. A failure leaves errno set, and nothing to close. */
int switch_log_open(struct switch_log *log, struct event_target target, int cpu, clockid_t clock,
                    size_t max_timeslices, int epoll_fd);
void switch_log_close(struct switch_log *log);

void switch_log_drain(struct switch_log *log);

/* `first` gives the time at which the trace resumed. Its thread is taken to be running, unless a
 * switch has shown who is. */
void switch_log_resume(struct switch_log *log, struct timeslice first);
void switch_log_pause(struct switch_log *log);
