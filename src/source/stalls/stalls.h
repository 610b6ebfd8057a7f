/* The state that stalls_source.c, loop_watch.c and accepts.c share. */
#pragma once

#include "base/intern.h"
#include "source/source.h"
#include "source/stalls/absence.h"
#include "source/stalls/call_watch.h"
#include "source/stalls/wait_reader.h"

struct loop_thread {
    struct absence absence;
    struct idle_waits waits;
    uint32_t program; /* By its process's name. */
    enum input_kind input;
    uint64_t input_read_ns, input_sp; /* When that was last read, and of which wait. */
    bool is_queued, is_serving, has_new_program;
    bool shares_loop; /* Threads take turns at its idle wait, and meanwhile idle on a futex. */

    /* Its idle wait was last read while its process had one thread; and there are more since. The C
     * library then makes the call from another instruction. */
    bool was_alone, has_moved_call;

    uint64_t woke_ns, passed_ns, wait_since_ns, read_at_ns, rest_ns;

    /* A wait that was read then is the one that the thread is in, if no state follows until then.
     */
    enum wait_verdict verdict;
    uint64_t verdict_ns;

    /* If it serves one connection at a time: the descriptor that those get, or else 0. */
    int connection_fd;
    uint64_t connection_fd_ns;                /* When that was last found. */
    uint64_t connection_inode, connection_ns; /* What it last held, and when that was read. */

    struct call_watch watch;
    unsigned hit_count;  /* That it was opened with. */
    uint64_t spent_ns;   /* When it took the last of those, or 0. */
    bool has_other_hits; /* One has been hit by a call that was not its idle wait. */
    uint64_t watch_tried_pc, retry_gap_ns; /* The second is 0 unless that try failed. */
    uint64_t watched_ns, sighted_ns;       /* The second is of its last stack in its idle wait. */
    uint64_t opening_ns;       /* The same, until the thread's events have got that far; then 0. */
    uint64_t checked_start_ns; /* Of the absence for which its descriptors were last checked. */
};

struct fork {
    pid_t pid;
    uint64_t born_ns, searched_ns;
};

struct stalls {
    struct source source;
    const struct source_config *config;
    const struct source_host *host;
    const struct tasks *tasks;
    size_t trigger;
    uint64_t opened_ns, ticked_ns;
    struct map threads, serving; /* By tid. The first owns them. */
    struct pid_list unread;      /* Threads whose present wait may not have been read. */
    VEC(struct fork) forks;      /* The young ones that do not serve yet. */
    struct intern programs;
    VEC(enum input_kind) inputs; /* The highest of each program. */
    struct side_finder sides;
    size_t breakpoint_count;
    bool has_read, was_refused, has_served;
};

/* Opens, moves or renews a serving thread's breakpoint, if that is due. */
void loop_watch_update(struct stalls *stalls, struct loop_thread *thread, uint64_t now_ns);
void loop_watch_close(struct stalls *stalls, struct loop_thread *thread);

/* The thread is in this idle wait, which is the latest of its `waits`. */
void accepts_learn(struct loop_thread *thread, const struct procfs_syscall *call, uint64_t now_ns);

/* Whether the thread has taken a connection unseen, and if so when. Call it at each tick.
 * It begins to look once the thread's absence is long. */
bool accepts_find(const struct stalls *stalls, struct loop_thread *thread, bool is_long,
                  struct range *when);
