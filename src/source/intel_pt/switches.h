/* Who has had one CPU lately, which is all that tells the threads in its trace apart. */
#pragma once

#include "source/perf/rings/event_set.h"

/* From `time_ns` on. The ids are 0 for nobody, or nobody that is known. */
struct cpu_turn {
    uint64_t time_ns;
    pid_t pid, tid;
};

struct switch_log {
    int fd;
    struct perf_event_attr attr;
    struct ring ring;
    VEC(struct cpu_turn) turns; /* The latest, in time order. */
    size_t max_turns;
    struct cpu_turn current; /* With time 0 until the first record. */
    bool is_logging;
    uint64_t lost_count;
};

/* It follows the CPU from now on, and logs once it is resumed. `epoll_fd` becomes readable when a
 * drain is due. A failure leaves errno set, and nothing to close. */
int switch_log_open(struct switch_log *log, struct event_target target, int cpu, clockid_t clock,
                    size_t max_turns, int epoll_fd);
void switch_log_close(struct switch_log *log);

void switch_log_drain(struct switch_log *log);

/* `first` says when the trace resumed, and who to suppose was running if there has been no switch
 * to tell. */
void switch_log_resume(struct switch_log *log, struct cpu_turn first);
void switch_log_pause(struct switch_log *log);
