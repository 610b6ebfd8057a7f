#include "source/waits/releases/watchpoints.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/perf/access.h"

#define HITS_PER_READ 8
#define STACK_COPY (7 * KIB)
#define RING_SIZE (64 * KIB)

static bool open_ring(struct watchpoints *watchpoints, size_t stack_size, bool is_small)
{
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    watchpoints->ring_fd = perf_open(&attr, watchpoints->tid, -1);
    if (watchpoints->ring_fd < 0)
        return false;
    /* With little locked memory left, there is room for registers and one caller. */
    size_t copy_size = MIN(stack_size / 8 * 8, STACK_COPY);
    if (is_small || !copy_size ||
        ring_map(&watchpoints->ring, watchpoints->ring_fd, RING_SIZE) < 0) {
        copy_size = MIN(copy_size, 64);
        if (ring_map(&watchpoints->ring, watchpoints->ring_fd, (size_t)getpagesize()) < 0)
            return false;
    }
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER |
                        (copy_size ? PERF_SAMPLE_STACK_USER : 0);
    attr.sample_regs_user = ARCH_NATIVE->perf_regs;
    attr.sample_stack_user = (uint32_t)copy_size;
    attr.sample_period = 1;
    attr.disabled = true;
    watchpoints->attr = attr;
    return true;
}

struct watchpoints *watchpoints_new(pid_t tid, size_t stack_size, bool is_small)
{
    struct watchpoints *watchpoints = must_calloc(1, sizeof *watchpoints);
    watchpoints->tid = tid;
    if (open_ring(watchpoints, stack_size, is_small))
        return watchpoints;
    watchpoints_free(watchpoints);
    return NULL;
}

void watchpoints_free(struct watchpoints *watchpoints)
{
    watchpoints_set(watchpoints, NULL, 0);
    ring_unmap(&watchpoints->ring);
    file_close(&watchpoints->ring_fd);
    free(watchpoints);
}

static bool open_probe(const struct watchpoints *watchpoints, struct probe probe,
                       struct set_probe *slot)
{
    struct perf_event_attr attr = watchpoints->attr;
    if (probe_is_for_faults(probe.kind)) {
        attr.config = probe.kind == PROBE_MAJOR_FAULT ? PERF_COUNT_SW_PAGE_FAULTS_MAJ
                                                      : PERF_COUNT_SW_PAGE_FAULTS_MIN;
    } else {
        attr.type = PERF_TYPE_BREAKPOINT;
        attr.config = 0;
        attr.bp_addr = probe.address;
        attr.bp_type = probe.kind == PROBE_WORD ? HW_BREAKPOINT_W : HW_BREAKPOINT_X;
        attr.bp_len = probe.kind == PROBE_WORD ? HW_BREAKPOINT_LEN_4 : BREAKPOINT_LENGTH;
    }
    slot->fd = perf_open(&attr, watchpoints->tid, -1);
    slot->fd = file_keep_if(
        slot->fd, slot->fd >= 0 && ioctl(slot->fd, PERF_EVENT_IOC_ID, &slot->id) == 0 &&
                      ioctl(slot->fd, PERF_EVENT_IOC_SET_OUTPUT, watchpoints->ring_fd) == 0 &&
                      (probe.kind == PROBE_MINOR_FAULT ||
                       ioctl(slot->fd, PERF_EVENT_IOC_REFRESH, HITS_PER_READ) == 0));
    if (slot->fd >= 0)
        slot->probe = probe;
    return slot->fd >= 0;
}

static struct set_probe *find_slot(struct watchpoints *watchpoints, struct probe probe)
{
    for (size_t i = 0; i < COUNT_OF(watchpoints->slots); i++) {
        struct set_probe *slot = &watchpoints->slots[i];
        if (slot->probe.kind == probe.kind && slot->probe.address == probe.address)
            return slot;
    }
    return NULL;
}

bool watchpoints_set(struct watchpoints *watchpoints, const struct probe *probes, size_t count)
{
    bool is_kept[COUNT_OF(watchpoints->slots)] = {0}, has_all = true;
    for (size_t i = 0; i < count; i++) {
        const struct set_probe *slot = find_slot(watchpoints, probes[i]);
        if (slot)
            is_kept[slot - watchpoints->slots] = true;
    }
    for (size_t i = 0; i < COUNT_OF(watchpoints->slots); i++) {
        if (watchpoints->slots[i].probe.kind && !is_kept[i]) {
            watchpoints->awaits_minor_fault &=
                watchpoints->slots[i].probe.kind != PROBE_MINOR_FAULT;
            close(watchpoints->slots[i].fd);
            watchpoints->slots[i] = (struct set_probe){0};
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct set_probe *vacant = find_slot(watchpoints, (struct probe){0});
        if (!find_slot(watchpoints, probes[i]))
            has_all &= vacant && open_probe(watchpoints, probes[i], vacant);
    }
    return has_all;
}

void watchpoints_await_minor_fault(struct watchpoints *watchpoints)
{
    const struct set_probe *slot =
        find_slot(watchpoints, (struct probe){.kind = PROBE_MINOR_FAULT});
    if (slot && !watchpoints->awaits_minor_fault)
        watchpoints->awaits_minor_fault = ioctl(slot->fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

static void visit_sample(const struct watchpoints *watchpoints, const struct perf_record *record,
                         enum probe_kind kind, hit_visitor *visit, void *context)
{
    struct regs regs;
    struct stack_copy copy = perf_record_user_state(record, &watchpoints->attr, ARCH_NATIVE, &regs);
    struct hit hit = {record->time_ns, record->pid, record->tid, kind,
                      .address = record->sample.address};
    for (size_t i = 0; i < COUNT_OF(hit.args); i++)
        hit.args[i] = regs.value[ARCH_NATIVE->arguments[i].reg];
    visit(context, &hit, &regs, &copy);
}

bool watchpoints_read(struct watchpoints *watchpoints, hit_visitor *visit, void *context)
{
    int counts[COUNT_OF(watchpoints->slots)] = {0};
    size_t total = 0;
    ring_refresh(&watchpoints->ring);
    for (struct cursor bytes; ring_peek(&watchpoints->ring, &bytes);
         ring_pop(&watchpoints->ring, bytes.left)) {
        struct perf_record record;
        total++;
        if (!perf_record_parse(bytes, &watchpoints->attr, &record) ||
            record.type != PERF_RECORD_SAMPLE)
            continue;
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            const struct set_probe *slot = &watchpoints->slots[i];
            if (slot->probe.kind && slot->id == record.id) {
                counts[i]++;
                visit_sample(watchpoints, &record, slot->probe.kind, visit, context);
            }
        }
    }
    /* A hit that found the ring full has used up its turn too, so then every probe gets more. */
    bool was_full = total >= HITS_PER_READ;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const struct set_probe *slot = &watchpoints->slots[i];
        if (slot->probe.kind == PROBE_MINOR_FAULT)
            watchpoints->awaits_minor_fault &= !counts[i] && !was_full;
        else if (slot->probe.kind && (counts[i] || was_full))
            ioctl(slot->fd, PERF_EVENT_IOC_REFRESH, counts[i] ?: 1);
    }
    return !was_full;
}
