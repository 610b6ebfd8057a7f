/* The event: the one type that sources, the store, inputs, analyses and exports pass to each other.
 * It is a header that says who, when and where, and a union with a member for each type. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "base/procfs.h"
#include "event/wait.h"

/* The numbers before EVENT_STORED_END are stored in files. Add to them; never change them. Each
 * comment starts with the member of struct event's union that the type uses. */
enum __attribute__((packed)) event_type {
    EVENT_THREAD = 1,      /* rename: a thread is new, or has a new name. */
    EVENT_STATE = 2,       /* state: a thread enters a state, on or from `cpu`. */
    EVENT_WAIT_STACK = 3,  /* No member: `stack` is that of the wait that the thread is in. */
    EVENT_SAMPLE = 4,      /* sample */
    EVENT_LOSS = 5,        /* loss: something was not recorded. */
    EVENT_MARK = 6,        /* mark: the user set a marker. */
    EVENT_TRIGGER = 7,     /* trigger: a trigger fired. */
    EVENT_TRIGGER_END = 8, /* trigger, with only its index: what fired it in this thread is over. */
    EVENT_WAKE = 9,        /* wake: the thread was woken. `stack` is the waker's, if known. */
    EVENT_WAIT_OBJECT = 10, /* object: what the thread's present wait is on. The last one counts. */
    EVENT_BLOCKER = 11,     /* wake: who keeps the thread's present wait going, at this moment. */
    EVENT_DELAY = 12,       /* delay: what some of the thread's recent time went to. */
    EVENT_STINT = 13,       /* stint: the goroutine of a trigger's span moves on. */
    EVENT_STORED_END,

    /* The rest are never stored as events, and no live source sends them. Inputs make them from raw
     * blocks and from other tools' files. */
    EVENT_BEGIN,        /* slice: a slice begins. */
    EVENT_END,          /* slice, with only its kind and track: the innermost one there ends. */
    EVENT_SLICE,        /* slice: a begin and its end, which a timeline has joined. */
    EVENT_COUNTER,      /* counter */
    EVENT_INSTRUCTIONS, /* instructions */
};

enum __attribute__((packed)) slice_kind {
    SLICE_CALL,
    SLICE_GAP, /* Nothing is known of the thread's calls. The name says why. */
    SLICE_ZONE,
    SLICE_GPU,
    SLICE_FRAME, /* From one frame's end to the next, with the pid and tid that ended it. */
    SLICE_KIND_END
};

/* What a zone says of its thread, whatever the thread's state: some drivers spin while they wait.
 */
enum __attribute__((packed)) slice_role {
    SLICE_WORKS,
    SLICE_WAITS_FOR_GPU,
    SLICE_WAITS_FOR_DISPLAY
};

enum thread_state {
    THREAD_UNKNOWN = 0,
    THREAD_RUNNING = 1,
    THREAD_PREEMPTED = 2, /* Ready to run, but waiting for a CPU. */
    THREAD_BLOCKED = 3,
    THREAD_GONE = 4,
    THREAD_STATE_END
};

#define MAX_STACK_DEPTH 8192

struct module;

struct frame {
    struct module *module;
    uint64_t address; /* As the module's file counts. In a caller, it lies inside the call. */
    uint64_t cfa;     /* The stack pointer before this frame was called; 0 if not known. */
};

/* A stack as a source sees it: leaf first, and with no names yet. */
struct raw_stack {
    const struct frame *frames;
    uint32_t depth;
    bool complete; /* It reaches the thread's root. */
};

/* Whether it is cut only because the copy of the stack was too small. The unwinder gives the last
 * frame of a cut stack a CFA in that case, and in no other. */
static inline bool raw_stack_is_too_deep(const struct raw_stack *stack)
{
    return !stack->complete && stack->depth && stack->frames[stack->depth - 1].cfa;
}

enum arg_kind { ARG_UNSIGNED, ARG_SIGNED, ARG_TEXT, ARG_DOUBLE /* In no chunk. */ };

struct arg {
    const char *name;
    union {
        uint64_t value;
        double number;
    };
    const char *text;
    enum arg_kind kind;
};

struct args {
    const struct arg *items;
    uint32_t count;
};

struct branch_end {
    struct module *module; /* From a source, with the address; NULL if it is in no mapping. */
    uint64_t address;
    uint32_t function, offset; /* From an input: the catalog's id, and how far into it. */
};

/* A jump, call or return that the CPU took shortly before a sample. */
struct branch {
    struct branch_end from, to;
    bool mispredicted;
    uint32_t cycles;   /* Since the branch before it; 0 if not known. */
    uint64_t counters; /* The hardware's packed branch counters; 0 if it has none. */
};

#define MAX_BRANCHES 1024

#define MAX_ARGS 64

struct event_rename {
    const char *name, *process_name;
};

struct event_state {
    enum thread_state state;

    /* Of a blocked interval. A timeline fills these in. If no wake was seen, `waker` is the last
     * blocker, as its evidence tells. */
    struct waker waker;
    struct wait_object object;
};

struct event_sample {
    const char *name;   /* Of what is counted, such as "cpu-clock". */
    uint64_t weight;    /* How much of that the sample stands for. */
    uint64_t cpu_ns;    /* How much CPU time it stands for; 0 if it does not measure time. */
    const char *cgroup; /* NULL if not known. */
    struct args args;
    const struct branch *branches; /* Newest first. */
    uint32_t branch_count;
    bool in_guest; /* It was taken inside a virtual machine. */
};

struct event_loss {
    const char *reason; /* Reads on from the count: "samples lost because ...". */
    uint64_t count;

    /* Only for CPU time that got no samples, which a timeline finds: a word for why, and how much
     * time it was. Otherwise `cause` is NULL. */
    const char *cause;
    uint64_t cpu_ns;
};

struct event_mark {
    uint64_t number;  /* They count from 1. */
    const char *name; /* May be empty. */
    uint64_t unix_ns; /* The wall clock's time. */
};

struct event_trigger {
    uint64_t index; /* Which of the recording's triggers it is. */
    const char *name;
    const char *kind; /* Text, since a file may hold kinds from a later version. */
    uint64_t lead_ns; /* How long before time_ns its cause began. dur_ns counts from there. */
    struct args args;
    uint64_t goroutine; /* The id of the one whose span it is, or 0 if the span is a thread's. */
};

/* Marks the id of a goroutine that ended before its own could be read. */
#define GOROUTINE_UNREAD (UINT64_C(1) << 63)

/* From lead_ns before time_ns until its next stint, the goroutine is on the event's thread
 * (THREAD_RUNNING, whatever that thread's own state), parked at the event's stack (THREAD_BLOCKED),
 * or in Go's run queue (THREAD_PREEMPTED). Stints come only once their trigger has fired. */
struct event_stint {
    uint64_t trigger, goroutine, lead_ns;
    enum thread_state state;
};

struct event_wake {
    struct waker waker;
    uint64_t
        lead_ns; /* It happened this long before time_ns, but could not be judged until then. */
};

/* For what only the kernel's counters show, and only afterwards. Of the lead_ns before time_ns, the
 * thread lost dur_ns to a CPU quota, or to another thread on its CPU. */
struct event_delay {
    enum waited_on waited_on;
    uint64_t lead_ns;
    const char *object;   /* The cgroup, or NULL. */
    struct waker blocker; /* Who had the CPU, if that is known. */
};

/* Slices nest on their track. With no track, zones nest in their thread, and so do calls and gaps,
 * apart from the zones. */
struct event_slice {
    const char *name;
    struct args args;
    uint64_t flow_out, flow_in; /* An arrow leads from a slice to those with that flow_in. Or 0. */
    uint32_t track, function;   /* Ids in the catalog, or zero. Only a call has a function. */
    enum slice_kind kind;
    enum slice_role role;

    /* Only in EVENT_SLICE. */
    bool is_recursive; /* It lies inside another of its name. */
    uint32_t depth;
    uint64_t self_ns; /* Its length, less that of the slices inside it. */
};

/* The track has this value from now on. If it was measured over an interval, that is dur_ns. */
struct event_counter {
    uint32_t track;
    double value;
};

struct event_instructions {
    uint64_t count; /* How many more the thread has run. */
};

/* Read only the member of the union that belongs to the event's type.
 *
 * In an event from a source, whatever is pointed to lasts only for the call to the sink. In one
 * from an input, the same goes for branches, and for the arguments of samples and slices and their
 * texts. All the rest, which includes the names of arguments, lasts as long as the input's catalog.
 */
struct event {
    enum event_type type;
    bool open_start, open_end; /* The interval began earlier, or ends later, than it says. */
    bool is_too_deep;          /* From an input: its stack is cut because the copy was too small. */
    pid_t pid, tid;            /* Zero for an event that belongs to no thread. */
    uint32_t thread;           /* From an input: the thread's id in the catalog, or zero. */
    uint64_t time_ns;
    uint64_t dur_ns; /* Of an interval. For states, triggers and slices a timeline fills it in. */

    /* Where the thread was. A file has room for these in an event of any type. */
    uint32_t cpu;
    uint32_t stack;                    /* From an input: an id in the catalog, or zero. */
    const struct raw_stack *raw_stack; /* From a source, or NULL. */

    union {
        struct event_sample sample; /* No other is larger, so `{0}` clears them all. */
        struct event_rename rename;
        struct event_state state;
        struct event_loss loss;
        struct event_mark mark;
        struct event_trigger trigger;
        struct event_stint stint;
        struct event_wake wake;
        struct wait_object object;
        struct event_delay delay;
        struct event_slice slice;
        struct event_counter counter;
        struct event_instructions instructions;
    };
};

_Static_assert(sizeof(struct event) == offsetof(struct event, sample) + sizeof(struct event_sample),
               "the first member of the union must be its largest");

NAMED_VEC(event_list, struct event);

/* Where events go. They arrive in time order unless the producer says otherwise. */
struct sink {
    void (*accept)(void *context, const struct event *event);
    void *context;
};

static inline void sink_send(struct sink sink, const struct event *event)
{
    sink.accept(sink.context, event);
}

/* For a loss that belongs to no one thread. A count of 0 sends nothing. */
static inline void loss_send(struct sink sink, uint64_t time_ns, uint64_t count, const char *reason)
{
    if (count)
        sink_send(sink, &(struct event){.type = EVENT_LOSS,
                                        .time_ns = time_ns,
                                        .loss = {.reason = reason, .count = count}});
}

struct range {
    uint64_t start_ns, end_ns;
};

NAMED_VEC(range_list, struct range);

#define RANGE_ALL ((struct range){0, UINT64_MAX})

/* NULL if there is none of that name. */
static inline const struct arg *args_find(struct args args, const char *name)
{
    for (uint32_t i = 0; i < args.count; i++)
        if (strcmp(args.items[i].name, name) == 0)
            return &args.items[i];
    return NULL;
}

static inline bool state_is_wait(enum thread_state state)
{
    return state == THREAD_PREEMPTED || state == THREAD_BLOCKED;
}

static inline const char *state_name(enum thread_state state)
{
    static const char *const names[] = {"unknown", "running", "preempted", "blocked", "gone"};
    return names[state];
}

static inline const char *slice_kind_name(enum slice_kind kind)
{
    static const char *const names[] = {"call", "gap", "zone", "gpu", "frame"};
    return names[kind];
}
