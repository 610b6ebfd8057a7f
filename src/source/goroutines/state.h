/* What the files of this folder share. */
#pragma once

#include "base/units.h"
#include "code/runtimes/go/goroutine.h"
#include "source/goroutines/goroutine_calls.h"
#include "source/goroutines/whereabouts.h"
#include "source/sampled_calls/frame_watch.h"

/* One of the functions that a trigger names. */
struct timed_function {
    size_t trigger;
    struct module *module; /* Retained. */
    struct code_range code;
    uint64_t call_point;      /* In the process. */
    const char *inlined_name; /* If it has no code of its own, and so neither of those two. */
};

struct goroutine_call {
    struct span span;
    struct timed_function
        function;            /* For A..B, it has only the trigger, and A as its call point. */
    uint64_t return_address; /* In the process. */
    struct frame own;        /* A frame of the function; all zeros for A..B. */
    struct frame caller;     /* Only to be compared. */
    uint64_t entry_cfa;
    uint64_t first_ns;    /* When it was first seen. Its span may start later. */
    uint64_t live_ns;     /* It was last known to be going on then. */
    uint64_t over_ns;     /* If not 0, a sample then seemed to show that it had ended. */
    bool may_go_on;       /* It is taken to be over only because it can no longer be followed. */
    bool is_in_last_park; /* It was on the stack that was last read of the goroutine. */
    uint64_t sent_count;

    /* While entries go unseen, this stands in for them for as long as the goroutine stays on one
     * thread, and its stack in one place. */
    struct frame_watch watch;
    pid_t watched_tid;
    uint64_t cfa;       /* In the latest stack. */
    bool needs_entries; /* No watch can follow it. */
};

/* A goroutine is read after the hits up to a tick, so a reading waits here until the hits before it
 * have come. */
struct reading {
    struct range time; /* Empty if there is no reading. */
    struct goroutine_state state;
    pid_t tid;
    struct frame_list frames;
    struct raw_stack stack; /* Empty if it was not read, or is as before. */
};

/* A goroutine seems to have stood still for long, and is being read again to make sure. */
struct doubt {
    unsigned reads_left; /* 0 if there is no doubt. */
    uint64_t read_ns, until_ns;
};

struct goroutine {
    uint64_t g;
    VEC(struct goroutine_call) calls; /* Oldest first. Some may have returned unseen. */
    struct whereabouts where;

    struct reading next;
    struct doubt doubt;
    struct goroutine_state state; /* From the last reading. */
    uint64_t read_ns, still_since_ns;
    uint64_t watched_ns; /* When a watch was last set on one of its calls. */
    bool is_unwound;     /* Its stack has been read since it last ran. */
    bool is_busy;        /* It is in its process's list of those. */
};

struct go_process {
    pid_t pid;
    struct process *process; /* Valid during each call into this folder. */
    struct module *module;   /* That has the runtime. Retained. */
    uint64_t bias;
    size_t mapping_count; /* When its functions were last sought. */
    VEC(struct timed_function) functions;

    struct map goroutines, by_stack_top, by_thread;
    VEC(struct goroutine *) busy; /* Those that have calls, a reading or a doubt. */
    size_t next_busy;
    struct map outer_tids, inner_tids;

    uint64_t list, list_sought_ns, list_retry_ns; /* The runtime's, of all goroutines. */
    size_t next_in_list;
    uint64_t scan_began_ns, scanned_ns; /* The second is when the last whole scan began. */
    uint64_t scanned_before_ns;         /* And the one before that. */

    uint64_t ran_ns;          /* Of its threads' latest event. */
    uint64_t unread_since_ns; /* Since when it has needed a tick; 0 while it is at rest. */

    struct goroutine_wants wants[MAX_TRIGGERS];
};

struct goroutine_calls {
    const struct source_host *host;
    const struct trigger_functions *functions;
    struct goroutine_hits hits;
    struct map processes;
    size_t watch_count;
    bool has_claimed_watch;
};

/* One goroutine, while something is learnt about it. */
struct subject {
    struct goroutine_calls *calls;
    struct go_process *process;
    struct goroutine *goroutine;
};

static inline uint64_t margin_ns(const struct goroutine_calls *calls)
{
    return triggers_sampling_period_ns(calls->host->triggers) / 2;
}

static inline uint64_t seen_since_ns(const struct goroutine_calls *calls,
                                     const struct go_process *process, size_t trigger,
                                     uint64_t address)
{
    return calls->hits.seen_since_ns
               ? calls->hits.seen_since_ns(calls->hits.context, process->pid, trigger, address)
               : UINT64_MAX;
}

/* --- processes.c --- */

/* NULL unless the process is written in Go. */
struct go_process *go_process_of(struct goroutine_calls *calls, struct process *process);

/* Adds the processes that are new, and frees those that have ended or have a new program. */
void go_processes_update(struct goroutine_calls *calls);
void go_process_free(struct goroutine_calls *calls, struct go_process *process);

/* The goroutine, which is added if it is new. NULL if the process has too many. */
struct goroutine *go_process_goroutine(struct go_process *process, uint64_t g);
void go_process_set_busy(struct go_process *process, struct goroutine *goroutine);

/* --- readings.c --- */

/* Reads the goroutines that are due, within a budget for the tick. */
void readings_take(struct goroutine_calls *calls, struct go_process *process, uint64_t now_ns);

/* --- calls.c: one goroutine's calls, and what stacks show of them. --- */

enum { CALL_IS_OVER = -1, CALL_IS_OUT_OF_SIGHT = -2 };

void calls_send_stints(const struct goroutine_calls *calls, struct goroutine *goroutine);

/* It is over by that time, and is not known to have lasted past `live_ns`. */
void call_end(struct goroutine_calls *calls, struct goroutine *goroutine, size_t index,
              uint64_t by_ns);

bool call_saw_hits(struct subject it, const struct goroutine_call *call, uint64_t address);

/* Calls inside a slow one are part of it. */
bool call_is_nested(const struct goroutine *goroutine, const struct goroutine_call *call);

/* `stack` ends at the call's own frame, or is NULL. */
void call_prove_live(struct subject it, struct goroutine_call *call, uint64_t time_ns,
                     const struct raw_stack *stack, bool is_same_call);

struct goroutine_call *call_push(struct subject it, struct timed_function function,
                                 struct span span, uint64_t return_address);
bool frame_is_of_function(const struct frame *frame, const struct timed_function *function);
bool stack_has_timed_function(const struct go_process *process, const struct raw_stack *stack);

/* The index of the call's frame in its goroutine's stack, or one of those. A frame with no CFA may
 * have been inferred, and then its address says only which function it is. One at the call point
 * may be from before the entry was reported, or after. */
int call_find(const struct goroutine_call *call, const struct raw_stack *stack);

/* A call that is further out than the stack reaches goes on if its return would have been seen. */
void calls_check(struct subject it, const struct raw_stack *stack, uint64_t time_ns);

/* For the outermost call whose entry was not seen. It is known to have gone on from `since_ns`. */
void calls_discover(struct subject it, const struct raw_stack *stack, pid_t tid, uint64_t since_ns);

void calls_end_those_over(struct subject it);

/* Comes before other evidence from that time is weighed. `tid` is the goroutine's thread; 0 if it
 * is in the run queue, and -1 if it has parked and so may next run anywhere. */
void calls_check_watches(struct subject it, pid_t tid, uint64_t time_ns);

void calls_set_watches(struct subject it, uint64_t now_ns);
void goroutine_end_calls(struct goroutine_calls *calls, struct goroutine *goroutine,
                         uint64_t by_ns);
