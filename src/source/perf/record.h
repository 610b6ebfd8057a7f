/* Parses one of the kernel's perf records, as perf_event_open(2) lays them out. */
#pragma once

#include <linux/perf_event.h>

#include "base/procfs.h"
#include "code/arch.h"
#include "code/stack_copy.h"

/* It points into the bytes that it was parsed from. */
struct perf_record {
    uint32_t type;
    uint16_t misc;
    uint64_t time_ns, id;
    pid_t pid, tid;
    union {
        struct {
            uint64_t period;
            struct cursor callchain;
            uint64_t regs_abi;
            struct cursor regs, stack;
        } sample;
        struct mapped_file file; /* PERF_RECORD_MMAP2 */
        const char *name;        /* PERF_RECORD_COMM */
        pid_t parent_tid;        /* PERF_RECORD_FORK */
        uint64_t lost;           /* PERF_RECORD_LOST and _LOST_SAMPLES */
    };
};

/* `bytes` is the whole record, header included. False if it is malformed. */
bool perf_record_parse(struct cursor bytes, const struct perf_event_attr *attr,
                       struct perf_record *record);

/* A sample's user registers, under DWARF's numbers, and its copy of the stack. */
struct stack_copy perf_record_user_state(const struct perf_record *record,
                                         const struct perf_event_attr *attr,
                                         const struct arch *arch, struct regs *regs);
