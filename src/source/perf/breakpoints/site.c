#include "source/perf/breakpoints/site.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "code/runtimes/runtime.h"

extern const struct runtime_type go_runtime;

bool site_is_in_go(const struct site *site)
{
    return site->reach.module->recognised_by == &go_runtime;
}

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
int site_arm(struct site *site, pid_t pid, const struct perf_event_attr *attr,
             const struct ring_set *ring_set)
{
    struct pid_list first = {0}, second = {0};
    errno = 0;
    procfs_threads(pid, &first);
    int cause = !first.count && (errno == EMFILE || errno == ENFILE) ? errno : 0;
    vec_each (tid, &first)
        if (!cause && event_set_attach(&site->events, attr, ring_set, *tid) < 0 && errno != ESRCH)
            cause = errno;
    if (!cause)
        procfs_threads(pid, &second);
    vec_each (tid, &second)
        if (!pid_list_has(&first, *tid))
            event_set_attach(&site->events, attr, ring_set, *tid);
    vec_free(&first);
    vec_free(&second);
    if (cause)
        event_set_close(&site->events);
    errno = cause;
    return cause ? -1 : 0;
}

void site_move_breakpoint(struct site *from, struct site *to, const struct perf_event_attr *attr)
{
    vec_each (event, &from->events.events)
        ioctl(event->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, attr);
    to->events = from->events;
    from->events = (struct event_set){0};
    from->armed_ns = NOT_ARMED;
}
