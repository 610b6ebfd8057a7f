/* The Intel PT source's state, shared by its own files. */
#pragma once

#include "source/intel_pt/births.h"
#include "source/intel_pt/collector.h"
#include "source/intel_pt/encode.h"
#include "source/intel_pt/spaces.h"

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

    struct birth_alarm births;
    const struct tasks *tasks; /* The target's. */
    size_t first_thread_count;
    struct pt_thread_request first_thread;
    struct pt_spaces spaces;
    bool needs_sync;  /* The traces may not match the tasks. */
    uint64_t exec_ns; /* When a launched command began. Until then its process ran our code. */

    VEC(struct ring) reserved;
    struct map untraced; /* The tids that got no buffer. */
    uint64_t untraced_count, untraced_sent, switches_lost_sent;
    VEC(struct ended_trace) ended; /* Oldest first. */
    uint64_t ended_bytes;

    /* From a flush until it is finished. The capture points into the copies and the ended traces.
     */
    bool is_copying;
    struct pt_capture capture;
    VEC(uint8_t *) copies;

    struct pt_encoder_state encoder;
    bool was_obstructed;
    uint64_t frozen_ns;  /* When a trigger paused the traces; or 0. */
    pid_t trigger_tid;   /* Of the first trigger since the last snapshot; or 0. */
    bool is_frozen_kept; /* The recorder has them as they have been since. */
};

static inline bool tracer_is_per_core(const struct pt_tracer *tracer)
{
    return tracer->options->buffers.mode == BUFFERS_PER_CORE;
}

/* follow.c: gives the target's threads their traces, and keeps those of threads that end. */

/* Opens the birth alarm, and counts the threads that there are. */
int follow_attach(struct pt_tracer *tracer, struct error *err);

void follow_change(struct source *source, const struct task_change *change);
void follow_catch_up(struct pt_tracer *tracer, uint64_t now_ns);
void follow_free(struct pt_tracer *tracer);

/* snapshot.c */

/* Copies all the traces as they are. Those that were running go on. */
void snapshot_copy(struct pt_tracer *tracer);

/* Hands the copies to the recorder, once the mappings of all the code in them are known. */
void snapshot_hand_over(struct source *source);
