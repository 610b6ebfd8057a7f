/* A log of the branches between functions that decoding finds, each with its time and packed into a
 * few bytes. No slice can be made until all are known, because the callers that a trace begins
 * inside show only as they are returned to. Past a limit, the log goes to a scratch file. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

/* Each has the number that code_map_number() gave to its target. */
enum branch_kind {
    BRANCH_CALL, /* `detail` is the place that it returns to. */
    BRANCH_RETURN,
    BRANCH_JUMP,
    BRANCH_UNWIND,
    BRANCH_SUSPEND, /* The thread should go on there. */
    BRANCH_RESUME,  /* `detail` is 1 if an interrupt or a system call led there. */
    BRANCH_LEAVE,   /* It returned to code that is not traced. No place. */
    BRANCH_GAP,     /* `detail` is the reason. The place may be 0. */
};

enum gap_reason { GAP_LOST, GAP_OVERFLOW, GAP_MISSING_CODE, GAP_DECODE_ERROR, GAP_REASON_END };

struct logged_branch {
    enum branch_kind kind;
    uint32_t place, detail;
    uint64_t time_ns;
};

static inline bool branch_has_detail(enum branch_kind kind)
{
    return (1 << BRANCH_CALL | 1 << BRANCH_RESUME | 1 << BRANCH_GAP) >> kind & 1;
}

/* A run of one thread's consecutive branches. With no timestamps, time counts instructions. */
struct branch_run {
    pid_t pid, tid;
    uint32_t trace;        /* An index. */
    uint64_t timeslice_ns; /* When the thread got the core; 0 in a per-thread trace. */
    bool is_timed;
    uint64_t start_ns;
    uint64_t instructions;
    uint64_t serial; /* Its place among all runs, for a stable sort. */

    size_t size;
    uint8_t *bytes; /* NULL if they are in the file. */
    uint64_t offset;
};

NAMED_VEC(branch_run_list, struct branch_run);

/* Holds the bytes of all runs. Any thread may use it. */
struct branch_store {
    _Atomic uint64_t memory;
    pthread_mutex_t lock; /* For the rest. */
    int fd;
    uint64_t file_size;
    struct error failure; /* Set if runs were left out. */
};

void branch_store_init(struct branch_store *store);
void branch_store_free(struct branch_store *store);

/* One decoding thread's writer. Set `store` and `out`, and leave the rest zero. */
struct branch_log {
    struct branch_store *store;
    struct branch_run_list *out;
    uint64_t instructions; /* The caller adds to it. */

    /* They wait for the next timestamp, with a count of instructions in place of a time. */
    VEC(struct logged_branch) pending;
    uint64_t stamp_ns, stamp_instructions;

    struct branch_run open;
    uint64_t opened_at, last_ns;
    struct buffer bytes;
};

/* The branches that follow are of that thread. */
void branch_log_switch(struct branch_log *log, struct branch_run owner);

/* Gives times to the branches since the last timestamp, in proportion to their instructions. If the
 * thread may have been off the CPU meanwhile, an instruction gets at most a nanosecond. */
void branch_log_stamp(struct branch_log *log, uint64_t time_ns, bool has_stood_still);

/* The same when there is no timestamp to wait for. */
void branch_log_flush(struct branch_log *log);

#define MAX_PENDING_BRANCHES (1 << 18)

static inline void branch_log_add(struct branch_log *log, enum branch_kind kind, uint32_t place,
                                  uint32_t detail)
{
    if (__builtin_expect(log->pending.count == MAX_PENDING_BRANCHES, 0))
        branch_log_flush(log);
    vec_reserve(&log->pending, log->pending.count + 1);
    log->pending.items[log->pending.count++] =
        (struct logged_branch){kind, place, detail, log->instructions};
}

/* Adds a run that only says that the thread ran from then on, and its trace is lost. */
void branch_log_lost_run(struct branch_log *log, struct branch_run owner, uint64_t time_ns);

/* Completes `out`, and frees the log. */
void branch_log_finish(struct branch_log *log);

/* The cursor is over `spare` if the bytes are in the file. */
struct cursor branch_run_read(const struct branch_store *store, const struct branch_run *run,
                              struct buffer *spare);

/* `branch` holds the one before, or only the run's start time. */
static inline void branch_read_next(struct cursor *in, struct logged_branch *branch)
{
    struct cursor own = *in; /* A copy can stay in registers. */
    uint64_t head = cursor_varint(&own);
    branch->kind = head & 7;
    branch->place = (uint32_t)(head >> 3);
    if (branch_has_detail(head & 7))
        branch->detail = (uint32_t)cursor_varint(&own);
    branch->time_ns += cursor_varint(&own);
    in->at = own.at;
    in->left = own.left;
}
