/* A runtime can free code or a function's description, and put another at the same address. What is
 * read there is the memory of now, and a sample is older. So each thing is kept with a lease, which
 * says which samples it is proved for, and when it must be checked against the target again.
 *
 * The proof is the runtime's count of garbage collections. What was on a stack can be freed only by
 * a collection that begins later, so it is still there for as long as the count stays the same.
 * Times are on the recording's clock. */
#pragma once

#include "code/runtimes/read_cache.h"

/* One heap's. */
struct collections {
    uint64_t address;       /* Of the runtime's 32-bit count; 0 if that has not been found. */
    uint64_t epoch;         /* The count, under an upper half that tells heaps apart. */
    uint64_t counted_ns;    /* When it was last read. */
    uint64_t quiet_from_ns; /* None began between this and then. */
    uint64_t tried_ns;      /* Later than `counted_ns` if it could not be read since. */
};

/* The stack that is being walked. The runtime sets the first five. */
struct moment {
    struct runtime *runtime;
    struct read_cache *reads; /* It is cleared at each frame, and when the count changes. */
    clockid_t clock;
    struct collections *collections;

    /* Only a later collection can free or move what this stack holds, so leases may be long. */
    bool is_settled;

    uint64_t sample_ns;
    bool is_past; /* Otherwise the thread is still there. */
};

void moment_set_time(struct moment *moment, const struct stack_capture *capture);

/* Counts the collections, unless that has been done since the sample. */
void moment_catch_up(struct moment *moment);

/* Counts them now. */
void moment_count(struct moment *moment);

/* False once the process has gone. Nothing should be read or checked then. */
static inline bool moment_can_read(const struct moment *moment)
{
    return moment->collections->counted_ns == moment->collections->tried_ns;
}

/* All zeros is that of a thing that has never been read. */
struct lease {
    uint64_t first_ns;             /* When it was first read. */
    uint64_t since_ns, checked_ns; /* Samples between these that had the address had this thing. */
    uint64_t epoch;                /* At the check. */

    /* A stack had it in that epoch. The dead can still look whole, and be replaced at any time. */
    bool is_alive;
    bool is_long;
};

/* Whether no collection can have freed it since its check. */
static inline bool lease_is_alive(const struct lease *lease, const struct moment *moment)
{
    return lease->is_alive && lease->epoch == moment->collections->epoch;
}

/* Whether the caller must check the target, and renew the lease. A thing that the stack itself
 * points to is wanted as of the sample, and one that was just reached from another as of now. */
enum wanted { AS_OF_SAMPLE, AS_OF_NOW };
bool lease_is_over(const struct lease *lease, const struct moment *moment, enum wanted wanted);

enum lease_finding {
    FOUND_NEW,
    FOUND_SAME,  /* By an id that is never used twice. */
    FOUND_ALIKE, /* It may have been freed and made again, with another there in between. */
};

/* Comes after the reads. */
void lease_renew(struct lease *lease, struct moment *moment, enum lease_finding finding);

/* For a thing that was just read, and that the runtime's own ids show to be older than the sample.
 * Without this, a thread that stops for a collection would lose each frame that is new to us. */
static inline void lease_backdate(struct lease *lease, const struct moment *moment)
{
    lease->since_ns = MIN(lease->since_ns, moment->sample_ns);
}

/* False if the sample may have had something else there. If that is because the recorder is late, a
 * note says so. */
bool lease_covers(const struct lease *lease, const struct moment *moment);
