/* What the call tracer in a program and its recorder exchange: the rings of kind RING_CALLS, and
 * the requests for patch plans. Both ends come from one build, so this layout may change. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum call_event_kind {
    CALL_ENTER = 1,
    CALL_EXIT,    /* By a return or a tail call. */
    CALL_UNWOUND, /* An exception or a longjmp has ended the calls at or below `sp`. */
    CALL_SUSPEND, /* The thread leaves this stack, and can come back to it at `sp`. */
    CALL_RESUME,  /* It goes on at `sp`, perhaps on another stack. */
    CALL_PAUSE,   /* The ring was at its limit, and dropped events until the next entry. */
    CALL_FINISH,  /* The thread ends. */

    /* These two reach the hook, but not the ring. */
    CALL_WATCH,   /* In place of a function, a bit for each trigger that times this call. */
    CALL_UNWATCH, /* A return that ends any timed call at `sp`. */
};

#define CALL_KIND_BITS 4
#define CALL_MAX_FUNCTIONS (UINT32_C(1) << 27)

/* A call is known by where its return address lies, which is the same at its entry and its exit.
 * So the program keeps no stack of calls for a longjmp or a signal to upset. */
struct call_event {
    uint64_t ticks; /* Written last. */
    uint32_t sp;    /* The low half. */
    uint32_t what;
};

static inline uint32_t call_what(enum call_event_kind kind, uint32_t function)
{
    return function << CALL_KIND_BITS | kind;
}

static inline enum call_event_kind call_kind_of(uint32_t what)
{
    return what & ((1 << CALL_KIND_BITS) - 1);
}

static inline uint32_t call_function_of(uint32_t what)
{
    return what >> CALL_KIND_BITS;
}

/* How far `sp` lies above `other` on the same stack. */
static inline int32_t call_height(uint32_t sp, uint32_t other)
{
    return (int32_t)(sp - other);
}

/* The first half of a ring's bytes are events, which overwrite the oldest. The next quarter is the
 * shadow: the latest event at each stack address, modulo its size, so an entry there is of a call
 * that is still open. The control block follows. */
#define CALL_EVENTS_SIZE(ring_size) ((ring_size) / 2)
#define CALL_SHADOW_SIZE(ring_size) ((ring_size) / 4)
#define CALL_CONTROL_OFFSET(ring_size) ((ring_size) / 4 * 3)

/* Among a ring's `writer_words`. After a slow call, the program lowers this limit, and drops new
 * events once `head` gets there, so that the call is not overwritten. The recorder raises it again
 * when it has copied the ring. */
#define CALL_LIMIT_WORD 0
#define CALL_NO_LIMIT UINT64_MAX

/* Among a ring's `detail`: the ticks when its thread took it. Its bytes are all zero then. */
#define CALL_BIRTH_DETAIL 0

#define CALL_MAX_WATCHES 8
#define CALL_SLOW_SLOTS 64

/* The outermost open call of a trigger's function. */
struct call_watch {
    _Atomic uint64_t start; /* In ticks; 0 if there is none. */
    uint64_t head;          /* The ring's, at that time. */
    uint32_t sp;
};

struct slow_call {
    uint64_t start, end, trigger;
};

struct call_control {
    struct call_watch watches[CALL_MAX_WATCHES];
    struct {
        uint64_t count, longest;
    } timed[CALL_MAX_WATCHES]; /* Of each trigger's calls that have ended. */
    _Atomic uint64_t slow_count;
    struct slow_call slow[CALL_SLOW_SLOTS]; /* The latest, by their number modulo the size. */
    uint32_t signal_stack, signal_stack_size;
    uint32_t has_switched; /* The thread has run on more than one stack. */
};

/* The program asks for plans with a CHANNEL_PLAN_REQUEST. On that connection it gets the settings,
 * with the descriptor of ring_budget.h, and then a reply with each plan, which it answers with a
 * 32-bit enum plan_result. The last reply has no plan. */
#define PLAN_MAX_MODULES 256

struct plan_request {
    uint32_t count;
    uint32_t has_executable;           /* As the first. */
    uint64_t biases[PLAN_MAX_MODULES]; /* Of the modules that are new. */
};

/* Times are in ticks, and err on the short side: the recorder checks each call again. */
struct plan_settings {
    uint64_t ring_size, min_duration, thresholds[CALL_MAX_WATCHES];
    uint64_t wants_libraries;
};

#define PLAN_NO_MORE UINT32_MAX

struct plan_reply {
    uint32_t module; /* Its place in the request. */
    uint32_t size;
};

enum plan_result {
    PLAN_APPLIED,
    PLAN_SHADOW_STACK,
    PLAN_HAS_THREADS,
    PLAN_NO_ROOM,
    PLAN_CODE_DIFFERS,
    PLAN_NOT_WRITABLE,
    PLAN_RESULT_END
};
