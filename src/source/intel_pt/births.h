/* Wakes the recorder as soon as a thread of the target is born or ends. A trace of one thread is
 * not inherited, so a new thread runs untraced until it has been given its own. */
#pragma once

#include "source/perf/rings/event_set.h"

struct birth_alarm {
    struct perf_access access;
    struct ring_set ring_set;
    struct event_set events;
    struct ring_list heap;
};

struct birth_alarm_request {
    clockid_t clock;
    int epoll_fd;
    bool waits_for_exec;
    void (*handle)(void *context, const struct perf_ring *from, const struct perf_record *record);
    void *context;
};

/* It covers no thread yet. It also asks the scheduler to wake the calling thread promptly. The
 * struct must not move, and must be closed even if this fails. */
int birth_alarm_open(struct birth_alarm *alarm, const struct birth_alarm_request *request,
                     struct error *err);
void birth_alarm_close(struct birth_alarm *alarm);

/* A thread and all that it starts from now on. Leaves errno set. */
int birth_alarm_add(struct birth_alarm *alarm, pid_t tid);

/* Hands over the records up to that time, in order. One may come twice. */
void birth_alarm_drain(struct birth_alarm *alarm, uint64_t until_ns);
