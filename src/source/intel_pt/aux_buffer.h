/* One Intel PT event, and the ring that the CPU keeps overwriting for it. */
#pragma once

#include "base/error.h"
#include "source/perf/rings/event_set.h"

struct pt_setup {
    uint64_t config;
    uint64_t size_bytes; /* A power of two, and a page or more. */
    bool traces_kernel;
};

/* A thread, with cpu -1; or a CPU, with the target -1 or a cgroup. */
struct aux_subject {
    struct event_target target;
    int cpu;
    bool waits_for_exec; /* The kernel then starts it, and nobody else should before. */
};

/* A place in the ring where tracing was paused while the thread or CPU ran on. */
struct aux_gap {
    size_t offset;
    uint8_t before[128]; /* The bytes before it. If they change, the ring has wrapped over it. */
};

struct aux_buffer {
    int fd, run_time_fd; /* The second is only a thread's. */
    struct ring records;
    const uint8_t *bytes;
    size_t size;

    bool is_running, has_run;
    uint64_t run_time_ns; /* The thread's, at the pause. */
    VEC(struct aux_gap) gaps;

    pid_t first_pid, first_tid; /* Who had the CPU when tracing first began. */
    bool was_obstructed;        /* A hypervisor on this machine kept the CPU from tracing. */
};

/* It starts paused. A failure leaves nothing to close, and errno set: ESRCH if the thread has
 * ended, and ENOMEM if the ring could not be mapped. */
int aux_buffer_open(struct aux_buffer *buffer, uint32_t pmu_type, const struct pt_setup *setup,
                    struct aux_subject subject, struct error *err);
void aux_buffer_close(struct aux_buffer *buffer);

/* Repeating either does no harm. */
void aux_buffer_resume(struct aux_buffer *buffer);
void aux_buffer_pause(struct aux_buffer *buffer);

/* These append the trace, oldest byte first. The buffer must be paused, since only that makes the
 * CPU write out its last packets, and the kernel say where they end. */

/* All of the ring, with zeros first if it has not wrapped. */
void aux_buffer_read_whole(const struct aux_buffer *buffer, struct buffer *out);

/* Only what was written, with an overflow packet at each gap so that a decoder sees it. */
void aux_buffer_read(struct aux_buffer *buffer, struct buffer *out);
