/* Wakes the recorder as soon as a thread of the target is born or ends. A trace of one thread is
 * not inherited, so a new thread runs untraced until it has been given its own. */
#pragma once

#include "source/perf/rings/event_set.h"

struct pt_watch {
    struct perf_access access;
    struct ring_set ring_set;
    struct event_set events;
    struct ring_list heap;
};

struct pt_watch_request {
    clockid_t clock;
    int epoll_fd;
    bool waits_for_exec;
    void (*handle)(void *context, const struct perf_ring *from, const struct perf_record *record);
    void *context;
};

/* It watches nobody yet, and asks the scheduler to wake the calling thread promptly. It must not
 * move, and must be closed even if this fails. */
int pt_watch_open(struct pt_watch *watch, const struct pt_watch_request *request,
                  struct error *err);
void pt_watch_close(struct pt_watch *watch);

/* A thread and all that it starts from now on. Leaves errno set. */
int pt_watch_add(struct pt_watch *watch, pid_t tid);

/* Hands over the records up to that time, in order. One may come twice. */
void pt_watch_drain(struct pt_watch *watch, uint64_t until_ns);
