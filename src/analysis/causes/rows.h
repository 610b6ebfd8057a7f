/* The causes of a stretch of one thread's time, as plain values. Printers can include this. */
#pragma once

#include "event/catalog.h"

/* What the time finally went to. */
enum cause_kind {
    CAUSE_UNKNOWN,
    CAUSE_RUNNING,
    CAUSE_SLEEP,
    CAUSE_DISK,
    CAUSE_NETWORK,
    CAUSE_CPU_CONTENTION,
    CAUSE_THROTTLED,
    CAUSE_MEMORY,
    CAUSE_STOPPED,
    CAUSE_GPU,
    CAUSE_DISPLAY,
    CAUSE_KIND_END
};

static inline const char *cause_kind_name(enum cause_kind kind)
{
    static const char *const names[] = {
        "unknown",   "running", "sleep",   "disk", "network", "cpu_contention",
        "throttled", "memory",  "stopped", "gpu",  "display"};
    return names[kind];
}

/* Why a chain of waits ends where it does, beyond what the cause's kind says. */
enum cause_ending {
    ENDS_PLAINLY,
    ENDS_TIMED_OUT,        /* The wait was for something else, which did not come. */
    ENDS_UNRECORDED,       /* At a process that was not recorded. */
    ENDS_AT_PROCESS,       /* At a recorded process, with no evidence of which thread. */
    ENDS_IDLE,             /* At a thread that was waiting for work. */
    ENDS_DEADLOCKED,       /* Back at a thread of the chain, for good. */
    ENDS_WITHOUT_CLUE,     /* At a wait whose other side is not known. */
    ENDS_WOKEN_BY_SEVERAL, /* At a condition variable whose wakes may have been for nothing. */
    ENDS_RUNNABLE,         /* At a wait for a CPU, for a reason that is not known. */
    ENDS_PARKED,           /* At a goroutine that was parked on `object`, if that is known. */
    ENDS_IN_RUN_QUEUE,     /* At one that was ready to run, and had no thread. */
    ENDS_TOO_BUSY,         /* At a thread that the index had no room for. */
    ENDS_PAUSED,           /* Its runtime had stopped it, for what the object says. */
    ENDS_UNSEEN,           /* Nothing is known of the thread then, or records were lost. */
};

/* What a program uses a futex for. */
enum futex_use {
    FUTEX_UNKNOWN_USE,
    FUTEX_LOCK,
    FUTEX_WRITE_LOCK, /* Any number of readers may have it, and only the last is known. */
    FUTEX_CONDITION,
    FUTEX_SEMAPHORE,
    FUTEX_BARRIER,
    FUTEX_USE_END
};

/* A thread, or a process alone. */
struct party {
    const char *name; /* NULL for nobody. */
    pid_t pid, tid;
};

/* Whether an object's name is a runtime's words for it, and not a symbol, an address or a path. */
static inline bool is_named_by_runtime(const char *object)
{
    return object && (strncmp(object, "the ", 4) == 0 || strncmp(object, "a ", 2) == 0);
}

/* One thread's waits at one place for one other thread. Links form a tree, whose root stands for
 * the thread that is being explained and has the index 0. */
struct link {
    uint32_t parent; /* The link that led to `waiter`. */
    struct party waiter, awaited;
    uint32_t waiter_thread, awaited_thread; /* The second is 0 if it was not recorded. */
    uint32_t stack;
    enum waited_on waited_on;
    const char *object; /* Or NULL. */
    enum futex_use futex_use;
    enum wait_evidence evidence;
    uint64_t dur_ns;
    struct range longest; /* The longest of the stretches that make up dur_ns. */
};

/* Whether the awaited one is the waiter's only client. */
static inline bool link_is_to_client(const struct link *link)
{
    return link->waited_on == WAITED_ON_POLL && link->evidence == EVIDENCE_PEER;
}

struct cause {
    enum cause_kind kind;
    enum cause_ending ending;
    uint64_t dur_ns;
    uint32_t link; /* The last of its chain, or 0 if the thread spent the time itself. */

    /* Who spent it, and where. For contention, who had the CPU. */
    struct party who;
    uint32_t stack;
    uint32_t likely_stack; /* Of running: the deepest that a mere half of the samples share. */

    enum waited_on waited_on;
    enum futex_use futex_use;
    const char *syscall, *object; /* Either may be NULL. */
    const char *phrase;           /* What the last thread was doing: "sleeping in flush". */
    const char *advice;           /* What would tell more, or NULL. */
};

/* All text belongs to the catalog. */
struct causes {
    struct cause *items; /* Largest first. They add up to the whole stretch. */
    size_t count, capacity;
    VEC(struct link) links;
    const char *summary; /* One sentence, or NULL if there are no causes. */
};

/* The most links in a chain. */
#define MAX_CHAIN 16

/* Fills `chain` with the indexes of the links that lead to `link`, and returns how many. */
static inline size_t causes_chain(const struct causes *causes, uint32_t link, uint32_t *chain)
{
    size_t count = 0;
    for (uint32_t at = link; at; at = causes->links.items[at].parent)
        count++;
    for (size_t i = count; i--; link = causes->links.items[link].parent)
        chain[i] = link;
    return count;
}
