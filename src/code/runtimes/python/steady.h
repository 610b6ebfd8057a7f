/* Proves which outer Python frames of a running thread did not change around a sample.
 *
 * The thread's frames are read once for each batch of its samples. Reads alone prove nothing, since
 * a call can end and another like it begin between two. But each call, and each resumption of a
 * generator, writes the frame's link to its caller. So a watchpoint is put on that word in a frame
 * that has stayed for a few reads. If a later read finds the frame, and the watchpoint has not been
 * hit, then it and all its callers have been there since the watchpoint was set. */
#pragma once

#include "code/runtimes/python/calls.h"

/* A frame that the last read found. */
struct python_stay {
    struct python_frame frame;
    uint64_t path; /* A hash of it and its callers, and of where they called it. */
    uint32_t reads;
};

/* The stays from the root up to some frame, and the time from which a watch has been on that. */
struct python_prefix {
    size_t count;
    uint64_t since_ns;
};

struct python_history {
    VEC(struct python_stay) stays; /* Root first. */
    uint64_t read_ns;              /* When the last attempt began. */
    bool is_read;                  /* It succeeded. */

    struct python_prefix watched, proved; /* The second holds up to the last read. */
    uint64_t watched_path;
    uint32_t watched_reads; /* That it has outlasted. */
    uint32_t rests;         /* For so many reads, no frame that has been brief before is watched. */
    uint32_t stride;        /* After that, how many more frames each new watch takes in. */

    /* While it is at one instruction: how often it had slept, and for how many reads that has
     * stayed the same. */
    long sleeps;
    uint32_t sleepless_reads;
};

/* What a read has shown of one code in a frame at one address. In 3.11 that can tell who calls it,
 * whenever it is there. Later versions may put a generator in between, which takes no room. */
struct python_sighting {
    bool is_from_c;  /* It is a generator's. */
    uint64_t caller; /* The python_frame_key() of a frame that ends where it begins, or 0. */
};

/* All zeros is ready for use. */
struct python_steady {
    struct map histories; /* By tid. */
    struct map sightings; /* By python_frame_key(). */
    struct map brief;     /* The paths whose last watch soon ended. */
    struct python_frame_list frames;
    size_t mapping_count; /* When the process was last searched for greenlets. */
    bool has_greenlets;
};

static inline uint64_t python_frame_key(uint64_t address, uint64_t code)
{
    return python_mix(python_mix(0, address), code);
}

/* Reads the frames of the stack's thread, unless that has been done since its capture. If that has
 * no time, they are always read. */
const struct python_history *python_steady_read(struct python_steady *steady,
                                                const struct python_process *process,
                                                const struct unwound_stack *stack);

/* How many of the stays, from the root, are proved for that time. */
size_t python_steady_count(const struct python_history *history, uint64_t time_ns);

/* The innermost frame, if the thread has been busy at one instruction of it since before `time_ns`,
 * as it is in a long call into C. Otherwise NULL. */
const struct python_frame *python_steady_leaf(const struct python_history *history,
                                              uint64_t time_ns);

void python_steady_free(struct python_steady *steady);
