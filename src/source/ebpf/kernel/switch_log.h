/* Writes the recorded threads' switches where the recorder reads them. */
#pragma once

#include "processors.h"

static __always_inline void log_switch(uint32_t tid, uint16_t misc, uint64_t time_ns,
                                       uint32_t known_stack)
{
    uint32_t number = bpf_get_smp_processor_id();
    struct ebpf_switch_log *log;
    if (number >= setup.logged_cpus || !(log = bpf_map_lookup_elem(&switch_logs, &number)))
        return;
    uint64_t head = log->head;
    if (head - *(volatile uint64_t *)&log->tail >= sizeof log->switches) {
        log->lost++;
        return;
    }
    struct ebpf_switch *entry = &log->switches[head / sizeof *entry % EBPF_LOGGED_SWITCHES];
    entry->type = PERF_RECORD_SWITCH;
    entry->misc = misc;
    entry->size = sizeof *entry;
    entry->tid = tid;
    entry->time_ns = time_ns;
    entry->known_stack = known_stack;
    publish(&log->head, head + sizeof *entry);
    if (log->is_alarm_set || head % (sizeof log->switches / 4) == 0) {
        log->is_alarm_set = false;
        sound_alarm();
    }
}
