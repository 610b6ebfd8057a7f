#include "source/perf/breakpoints/site.h"

#include <errno.h>
#include <sys/ioctl.h>

void site_release(struct site *site)
{
    if (--site->references)
        return;
    event_set_close(&site->events);
    function_reach_free(&site->reach);
    free(site->location.arguments);
    free(site);
}

/* The records are behind, so the threads are taken from /proc; and twice, for one born meanwhile.
 */
int breakpoint_open(struct event_set *events, pid_t pid, const struct perf_event_attr *attr,
                    const struct ring_set *ring_set)
{
    struct pid_list first = {0}, second = {0};
    errno = 0;
    procfs_threads(pid, &first);
    int cause = !first.count && (errno == EMFILE || errno == ENFILE) ? errno : 0;
    vec_each (tid, &first)
        if (!cause && event_set_attach(events, attr, ring_set, *tid) < 0 && errno != ESRCH)
            cause = errno;
    if (!cause)
        procfs_threads(pid, &second);
    vec_each (tid, &second)
        if (!pid_list_has(&first, *tid))
            event_set_attach(events, attr, ring_set, *tid);
    vec_free(&first);
    vec_free(&second);
    if (cause)
        event_set_close(events);
    errno = cause;
    return cause ? -1 : 0;
}

void breakpoint_move(const struct event_set *events, const struct perf_event_attr *attr)
{
    vec_each (event, &events->events)
        ioctl(event->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, attr);
}

void site_move_breakpoint(struct site *from, struct site *to, const struct perf_event_attr *attr)
{
    breakpoint_move(&from->events, attr);
    to->events = from->events;
    from->events = (struct event_set){0};
    from->armed_ns = NOT_ARMED;
}
