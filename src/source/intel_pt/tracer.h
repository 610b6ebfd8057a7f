/* The Intel PT source's state, shared by its own files. */
#pragma once

#include "source/intel_pt/collector.h"
#include "source/intel_pt/encode.h"
#include "source/intel_pt/spaces.h"
#include "source/intel_pt/task_ring.h"

/* What a thread's ring held when the thread ended. */
struct ended_trace {
    pid_t pid, tid;
    uint64_t end_ns;
    struct buffer bytes;
};

struct pt_tracer {
    struct source source;
    const struct pt_options *options;
    const struct source_config *config;
    const struct source_host *host;
    struct pt_collector collector;
    struct module *kernel; /* NULL unless it is traced. */
    uint64_t began_ns, drained_ns, swept_ns;

    /* Decoding needs every mapping with its time. The recorder's target does not promise that: the
     * ptrace sampler polls, and perf's loses mappings in a flood of switches. So this source keeps
     * a second one, which sends no events, and feeds it from rings of its own. */
    struct task_ring task_ring;
    struct target *target;
    struct tasks *tasks;
    struct pt_spaces spaces;
    bool needs_resync; /* Records were lost, so the tasks must be read from /proc. */
    bool needs_sync;   /* The traces may not match the tasks. */
    uint64_t exec_ns;  /* When a launched command began. Until then its process ran our code. */

    VEC(struct ring) reserved;
    struct map untraced; /* The tids that got no buffer. */
    uint64_t untraced_count, untraced_sent, switches_lost_sent;
    VEC(struct ended_trace) ended; /* Oldest first. */
    uint64_t ended_bytes;

    bool is_copying; /* A capture points into those, so none may be dropped. */

    struct pt_encoder_state encoder;
    bool was_obstructed;
    uint64_t frozen_ns;  /* When a trigger paused the traces; or 0. */
    pid_t trigger_tid;   /* Of the first trigger since the last snapshot; or 0. */
    bool is_frozen_kept; /* The paused traces have been handed over already. */
};

static inline bool tracer_is_per_core(const struct pt_tracer *tracer)
{
    return tracer->options->buffers.mode == BUFFERS_PER_CORE;
}

/* follow.c: gives the target's threads their traces, and keeps those of threads that end. */

/* Opens the task ring, and finds the threads that are running. */
int follow_attach(struct pt_tracer *tracer, struct error *err);

/* Gives those threads their buffers. Fails if the first gets none. */
int follow_start_threads(struct pt_tracer *tracer, struct error *err);

void follow_catch_up(struct pt_tracer *tracer, uint64_t now_ns);
void follow_free(struct pt_tracer *tracer);

/* snapshot.c */

/* Hands the recorder all the traces as they are. Those that were running go on. */
void snapshot_hand_over(struct pt_tracer *tracer);
