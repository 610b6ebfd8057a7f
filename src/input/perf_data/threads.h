/* Keeps the table of tasks in step with a perf.data file, which may say little about its threads. A
 * thread can appear with no fork record, be sampled after its exit, and have no context
 * switches. */
#pragma once

#include "input/perf_data/naming.h"
#include "target/tasks.h"

struct threads {
    struct tasks tasks; /* What it sends is named, and passed on to `out`. */

    struct header *header;
    struct naming *naming;
    struct sink out;
    struct map exited; /* By tid: those that have exited but may still be sampled. */
    uint64_t swept_ns;
    uint32_t idle; /* The catalog's thread for tid 0. */
    pid_t first_tid;
};

/* It must not move afterwards. */
void threads_init(struct threads *threads, struct header *header, struct naming *naming,
                  struct sink out);
void threads_free(struct threads *threads);

/* Adds the thread if it is new. A record with no tid is taken to be of the first thread. */
struct task *threads_get(struct threads *threads, const struct perf_record *record, bool has_tid);

/* `is_synthesized` means that the thread was there before the recording began. */
void threads_fork(struct threads *threads, const struct perf_record *record, bool is_synthesized);
void threads_exit(struct threads *threads, const struct perf_record *record);

/* Drops the thread if it has exited, so that its id can be used again. */
void threads_reap(struct threads *threads, pid_t tid, uint64_t time_ns);
