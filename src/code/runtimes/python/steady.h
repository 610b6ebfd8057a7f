/* Finds the outer Python frames of a running thread that did not change around a sample.
 *
 * The thread's frames are read once for each batch of its samples. A frame is steady if the reads
 * before and after the sample, several in all, found it at the same address under the same callers.
 * A function that is called over and over can look like that by chance. But then it also drops out
 * of a read now and again, and from then on it must outlast its usual stay several times over.
 * It must stay longer, too, for a sample in calls that no read has found under it.
 * The longer the recorder has been held up, the longer a frame must have stayed before that. */
#pragma once

#include "code/runtimes/python/calls.h"

/* A frame that the last read found. */
struct python_stay {
    struct python_frame frame;
    uint64_t path;     /* A hash of it and its callers, and of where they called it. */
    uint64_t since_ns; /* When the first read that found it ended. */
    uint32_t reads, reads_needed;
};

struct python_history {
    VEC(struct python_stay) stays; /* Root first. */
    uint64_t read_count;
    uint64_t read_ns;  /* When the last attempt began. */
    uint64_t late_ns;  /* How long that was after the first sample that it served. */
    bool is_read;      /* It succeeded. */
    bool is_under_way; /* The last two reads found the thread at different instructions. */

    /* If not: how often it had slept, and for how many reads that has stayed the same. */
    long sleeps;
    uint32_t sleepless_reads;
};

/* What the reads have shown of one code in a frame at one address. */
struct python_sighting {
    uint64_t last_ns;
    uint64_t caller;       /* A python_frame_key(), or 0 if C code called it. */
    bool has_many_callers; /* Then `caller` is only the last. */
};

/* All zeros is ready for use. */
struct python_steady {
    struct map histories; /* By tid. */
    struct map sightings; /* By python_frame_key(). */
    struct map absences;  /* By path. */
    struct python_frame_list frames;
};

static inline uint64_t python_frame_key(uint64_t address, uint64_t code)
{
    return python_mix(python_mix(0, address), code);
}

/* Reads the thread's frames, unless that has been done since `time_ns`. UINT64_MAX asks for a read
 * and no more. */
const struct python_history *python_steady_read(struct python_steady *steady,
                                                const struct python_process *process, pid_t tid,
                                                uint64_t time_ns);

/* How many of the stays, from the root, are steady and began by `time_ns`. Reads have found each
 * call that the sample itself shows at `sighted_ns` or later. */
size_t python_steady_count(const struct python_history *history, uint64_t time_ns,
                           uint64_t sighted_ns);

/* The innermost frame, if the thread has been busy at one instruction of it since before `time_ns`,
 * as it is in a long call into C. Otherwise NULL. */
const struct python_frame *python_steady_leaf(const struct python_history *history,
                                              uint64_t time_ns);

void python_steady_free(struct python_steady *steady);
