#include "source/intel_pt/switches.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/units.h"

/* Sixteen thousand switches, since every program on the core adds to them. */
#define RING_SIZE MIB

int switch_log_open(struct switch_log *log, struct event_target target, int cpu, clockid_t clock,
                    size_t max_timeslices, int epoll_fd)
{
    *log =
        (struct switch_log){.attr = perf_base_attr(&(struct perf_access){.kernel = false}, clock),
                            .max_timeslices = max_timeslices};
    log->attr.context_switch = log->attr.watermark = true;
    log->attr.wakeup_watermark = RING_SIZE / 4;
    log->fd = perf_open_on(&log->attr, target, cpu, -1);
    if (log->fd >= 0 && ring_map(&log->ring, log->fd, RING_SIZE) == 0 &&
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, log->fd, &(struct epoll_event){.events = EPOLLIN}) == 0)
        return 0;
    int cause = errno;
    switch_log_close(log);
    errno = cause;
    return -1;
}

void switch_log_close(struct switch_log *log)
{
    ring_unmap(&log->ring);
    if (log->fd >= 0)
        close(log->fd);
    vec_free(&log->timeslices);
}

static void add_turn(struct switch_log *log, struct timeslice timeslice)
{
    if (log->timeslices.count >= log->max_timeslices)
        vec_remove(&log->timeslices, 0, log->timeslices.count / 4);
    if (log->timeslices.count)
        timeslice.time_ns = MAX(timeslice.time_ns, vec_last(&log->timeslices)->time_ns);
    vec_push(&log->timeslices, timeslice);
}

static void take_record(struct switch_log *log, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST) {
        /* Who ran is unknown from the last record that found room. */
        log->current = (struct timeslice){.time_ns = log->current.time_ns + 1};
        log->lost_count += log->is_logging ? record->lost : 0;
    } else if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        /* The idle task and all outside our PID namespace are 0, and one that is exiting is -1. */
        bool is_in = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT) && record->tid > 0;
        log->current =
            (struct timeslice){record->time_ns, is_in ? record->pid : 0, is_in ? record->tid : 0};
    } else {
        return;
    }
    if (log->is_logging)
        add_turn(log, log->current);
}

void switch_log_drain(struct switch_log *log)
{
    ring_refresh(&log->ring);
    for (struct cursor bytes; ring_peek(&log->ring, &bytes); ring_pop(&log->ring, bytes.left)) {
        struct perf_record record;
        if (perf_record_parse(bytes, &log->attr, &record))
            take_record(log, &record);
    }
}

void switch_log_resume(struct switch_log *log, struct timeslice first)
{
    if (!log->current.time_ns)
        log->current = first;
    add_turn(log, (struct timeslice){first.time_ns, log->current.pid, log->current.tid});
    log->is_logging = true;
}

void switch_log_pause(struct switch_log *log)
{
    switch_log_drain(log);
    if (log->is_logging)
        add_turn(log, (struct timeslice){.time_ns = clock_now_ns(log->attr.clockid)});
    log->is_logging = false;
}
