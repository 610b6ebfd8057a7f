/* The one event type that sources, the store, inputs, analyses and exports pass to each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "base/procfs.h"

/* These numbers are stored in files. Add to them; never change them. */
enum event_type {
    EVENT_THREAD = 1,      /* A thread is new or renamed: name, process_name. */
    EVENT_STATE = 2,       /* A thread enters `state`, on or from `cpu`. */
    EVENT_WAIT_STACK = 3,  /* The stack of the wait that the thread is in. */
    EVENT_SAMPLE = 4,      /* name of what is counted, value = weight, dur_ns = CPU time, or 0. */
    EVENT_LOSS = 5,        /* name = reason, value = count. */
    EVENT_MARK = 6,        /* value = its number; name; an argument with the wall-clock time. */
    EVENT_TRIGGER = 7,     /* name, kind; value = which of the recording's triggers; lead_ns. */
    EVENT_TRIGGER_END = 8, /* What set off the thread's trigger of that value is over. */
    EVENT_WAKE = 9,        /* The thread was woken: value = the waker's tid, or 0; its name. */
    EVENT_STORED_END,

    /* The rest are in no chunk. They come from raw blocks and other inputs, and not from a live
     * source. Slices nest on their track. That is `track`, or with 0, the thread's own for zones or
     * for calls and gaps. */
    EVENT_BEGIN, /* `slice`, name, args, flows; `function`, for a call. */
    EVENT_END,   /* Of the innermost slice on the track, if there is one. Only its time counts. */
    EVENT_SLICE, /* A timeline's joining of the two: dur_ns, self_ns; value = its depth. */
    /* `track` has `number` from now on. Its name is the track's. If the number was measured over
     * an interval, that is dur_ns. */
    EVENT_COUNTER,
    EVENT_INSTRUCTIONS, /* The thread has run `value` more. */
};

enum slice_kind {
    SLICE_CALL,
    SLICE_GAP, /* Nothing is known of the thread's calls. The name says why. */
    SLICE_ZONE,
    SLICE_GPU,
    SLICE_FRAME, /* From one frame's end to the next, with the pid and tid that ended it. */
    SLICE_KIND_END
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

/* A sample's `kind` when it was taken inside a virtual machine. */
#define SAMPLE_IN_GUEST "guest"

#define MAX_ARGS 64
#define ARG_UNIX_TIME "unix_ns"

struct waker {
    const char *name; /* NULL if no wake was seen. */
    pid_t tid;        /* Zero for an interrupt on an idle CPU, or a thread that is out of sight. */
};

struct event {
    enum event_type type;
    uint64_t time_ns;
    uint64_t dur_ns; /* For states and triggers, a timeline fills this in. */
    uint64_t
        lead_ns; /* How long before time_ns a trigger's cause began. dur_ns counts from there. */
    uint64_t value;
    pid_t pid, tid; /* Zero for an event that belongs to no thread. */
    uint32_t cpu;
    enum thread_state state;
    bool open_start, open_end; /* The interval began earlier, or ends later, than it says. */
    const char *name;
    const char *process_name;
    const char *kind;
    const struct arg *args;
    uint32_t arg_count;
    const char *cgroup;            /* Of a sample. */
    const struct branch *branches; /* Newest first. */
    uint32_t branch_count;
    struct waker waker; /* Of a blocked interval; a timeline fills this in. */

    /* From a source. It, the strings and the arguments last only for the call to the sink. */
    const struct raw_stack *raw_stack;

    /* From an input: ids in its catalog, or zero. A sample's arguments, their texts and its
     * branches last only for the call to the sink. All the rest, which includes the names of the
     * arguments, lasts as long as the catalog. */
    uint32_t stack, thread;

    /* Of slices and counters. Their arguments last no longer than a sample's. A begin may have
     * open_start, and an end open_end, where the source did not see the real one. */
    uint32_t track, function;   /* Ids in the catalog, or zero. */
    enum slice_kind slice;      /* An end needs it too, unless it has a track. */
    bool is_recursive;          /* A slice lies inside another of its name. */
    uint64_t flow_out, flow_in; /* An arrow leads from a slice to those with that flow_in. Or 0. */
    union {
        double number;
        uint64_t self_ns;
    };
};

struct event_list {
    struct event *items;
    size_t count, capacity;
};

/* Where events go. They arrive in time order unless the producer says otherwise. */
struct sink {
    void (*accept)(void *context, const struct event *event);
    void *context;
};

static inline void sink_send(struct sink sink, const struct event *event)
{
    sink.accept(sink.context, event);
}

struct range {
    uint64_t start_ns, end_ns;
};

#define RANGE_ALL ((struct range){0, UINT64_MAX})

static inline const struct arg *event_find_arg(const struct event *event, const char *name)
{
    for (uint32_t i = 0; i < event->arg_count; i++)
        if (strcmp(event->args[i].name, name) == 0)
            return &event->args[i];
    return NULL;
}

/* Zero if the event has no such argument. */
static inline uint64_t event_arg(const struct event *event, const char *name)
{
    const struct arg *arg = event_find_arg(event, name);
    return arg ? arg->value : 0;
}

static inline bool sample_is_in_guest(const struct event *sample)
{
    return sample->kind && strcmp(sample->kind, SAMPLE_IN_GUEST) == 0;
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
