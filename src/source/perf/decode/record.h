/* Parses one of the kernel's perf records, as perf_event_open(2) lays them out. */
#pragma once

#include <linux/perf_event.h>

#include "base/procfs.h"
#include "code/arch/arch.h"
#include "code/arch/stack_copy.h"

/* Names that older headers lack. */
#define PERF_READ_LOST (1u << 4)                 /* PERF_FORMAT_LOST */
#define PERF_BRANCH_COUNTERS (UINT64_C(1) << 19) /* PERF_SAMPLE_BRANCH_COUNTERS */

#define PERF_RECORD_DEFERRED_CHAIN 22          /* PERF_RECORD_CALLCHAIN_DEFERRED */
#define PERF_CONTEXT_DEFERRED ((uint64_t)-640) /* PERF_CONTEXT_USER_DEFERRED */

#define PERF_BRANCH_ENTRY_SIZE 24

struct perf_sample {
    uint64_t ip, address, period, cgroup_id;
    struct cursor counts; /* PERF_SAMPLE_READ, whole. */
    struct cursor callchain, raw;
    struct cursor branches, branch_counters;
    uint64_t branch_index; /* The hardware's, where the event asked for it. */
    uint64_t regs_abi;
    struct cursor regs, stack;
    struct cursor interrupted_regs;
};

/* It points into the bytes that it was parsed from. */
struct perf_record {
    uint32_t type;
    uint16_t misc;
    bool has_cpu;
    uint32_t cpu;
    uint64_t time_ns, id;
    pid_t pid, tid;
    union {
        struct perf_sample sample;
        struct { /* PERF_RECORD_MMAP and _MMAP2; and _KSYMBOL, with its name as the path */
            struct mapped_file file;
            struct cursor build_id; /* In place of the device and inode, or empty. */
            bool is_code;
        };
        struct {
            uint64_t id;
            const char *path;
        } cgroup;
        struct {
            uint64_t cookie;
            struct cursor callchain;
        } deferred;
        const char *name; /* PERF_RECORD_COMM */
        pid_t parent_tid; /* PERF_RECORD_FORK */
        uint64_t lost;    /* PERF_RECORD_LOST and _LOST_SAMPLES */
    };
};

/* `bytes` is the whole record, header included. False if it is malformed. */
bool perf_record_parse(struct cursor bytes, const struct perf_event_attr *attr,
                       struct perf_record *record);

/* The counters that a sample read: its own, or its group's. */
struct perf_readings {
    struct cursor counts;
    uint64_t format;
};

struct perf_readings perf_record_readings(const struct perf_record *record,
                                          const struct perf_event_attr *attr);

/* The id is 0 unless the event has PERF_FORMAT_ID. False after the last. */
bool perf_readings_next(struct perf_readings *readings, uint64_t *id, uint64_t *value);

/* A sample's user registers, under DWARF's numbers, and its copy of the stack. */
struct stack_copy perf_record_user_state(const struct perf_record *record,
                                         const struct perf_event_attr *attr,
                                         const struct arch *arch, struct regs *regs);
