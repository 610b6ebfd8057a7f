#include "source/stalls/call_watch.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "event/clock.h"
#include "source/perf/access.h"
#include "source/perf/decode/record.h"

#ifdef __x86_64__
#define SYSCALL_SIZE 2
#else
#define SYSCALL_SIZE 4
#endif

static struct perf_event_attr attr_on(clockid_t clock)
{
    /* Breakpoints cannot use the boot clock. */
    struct perf_event_attr attr =
        perf_base_attr(&(struct perf_access){0}, clock == CLOCK_BOOTTIME ? CLOCK_MONOTONIC : clock);
    attr.type = PERF_TYPE_BREAKPOINT;
    attr.config = 0;
    attr.bp_type = HW_BREAKPOINT_X;
    attr.bp_len = BREAKPOINT_LENGTH;
    attr.sample_period = 1;
    attr.sample_type |= PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = ARCH_NATIVE->perf_regs;
    attr.disabled = true;
    return attr;
}

bool call_watch_open(struct call_watch *watch, pid_t tid, uint64_t pc, unsigned hit_count,
                     clockid_t clock)
{
    struct perf_event_attr attr = attr_on(clock);
    attr.bp_addr = pc - SYSCALL_SIZE;
    *watch = (struct call_watch){.pc = pc, .fd = perf_open(&attr, tid, -1), .hits_left = hit_count};
    if (clock == CLOCK_BOOTTIME)
        watch->clock_offset_ns = clock_to_other(clock_correlate(CLOCK_MONOTONIC, clock), 0);
    if (watch->fd < 0 || ring_map(&watch->ring, watch->fd, (size_t)getpagesize()) < 0 ||
        ioctl(watch->fd, PERF_EVENT_IOC_REFRESH, hit_count) < 0)
        call_watch_close(watch);
    return watch->pc;
}

void call_watch_close(struct call_watch *watch)
{
    ring_unmap(&watch->ring);
    if (watch->pc && watch->fd >= 0)
        close(watch->fd);
    *watch = (struct call_watch){0};
}

bool call_watch_next(struct call_watch *watch, uint64_t until_ns, struct call_hit *hit)
{
    if (!watch->hits_left)
        return false;
    ring_refresh(&watch->ring);
    for (struct cursor bytes; ring_peek(&watch->ring, &bytes);) {
        struct perf_event_attr attr = attr_on(CLOCK_MONOTONIC);
        struct perf_record record;
        bool is_hit = perf_record_parse(bytes, &attr, &record) && record.type == PERF_RECORD_SAMPLE;
        if (is_hit && record.time_ns + watch->clock_offset_ns > until_ns)
            return false;
        if (is_hit) {
            struct regs regs;
            perf_record_user_state(&record, &attr, ARCH_NATIVE, &regs);
            *hit = (struct call_hit){record.time_ns + watch->clock_offset_ns,
                                     regs.value[ARCH_NATIVE->sp],
                                     regs.value[ARCH_NATIVE->arguments[0].reg]};
            watch->hits_left -= watch->hits_left > 0;
        }
        ring_pop(&watch->ring, bytes.left);
        /* An event that is off still adds to each switch of its thread. */
        if (!watch->hits_left) {
            ring_unmap(&watch->ring);
            file_close(&watch->fd);
        }
        if (is_hit)
            return true;
    }
    return false;
}
