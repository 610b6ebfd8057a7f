/* How the in-process source reads one family of rings. A new family is a row in the table in
 * source/source.c. Everything here is called on the recorder's main thread. */
#pragma once

#include "source/inprocess/layout.h"
#include "source/inprocess/timebase.h"
#include "source/source.h"

/* A program's segment, as the recorder has mapped it. It outlives the program. */
struct segment_view {
    struct segment_header *header; /* Untrusted, and changing. */
    uint64_t size;
    pid_t pid;                   /* In our namespace. */
    uint64_t serial;             /* No other segment of the recording has it. */
    int64_t monotonic_offset_ns; /* How far its time namespace is ahead of ours. */
    bool is_interrupted; /* During a drain: the program has ended, or has stopped writing. */
};

/* A checked copy of what a ring's header says of it. */
struct ring_view {
    struct ring_header *header; /* Untrusted, and changing. */
    const uint8_t *bytes;       /* Likewise, but all `size` of them can be read. */
    uint64_t size;
    enum ring_kind kind;
    enum ring_clock clock;
    pid_t pid, tid;  /* In our namespace. */
    uint64_t serial; /* No other ring or segment of the recording has it. */
    uint64_t detail[4];
    bool is_stale; /* What it holds so far was meant for an earlier recorder. */
};

/* These, and the views, outlive what is opened with them. */
struct ring_host {
    const struct source_config *config;
    const struct source_host *host;
    struct timebase *timebase;
    bool is_frozen;        /* A trigger has fired, and its snapshot is yet to be taken. */
    uint64_t frozen_bytes; /* What the readers have stored since then. */
};

struct ring_drain {
    uint64_t now_ns;     /* When this drain began. */
    uint64_t settled_ns; /* When the last one began. Threads that ended by then have been cut. */
    bool is_flush;       /* A snapshot follows, so all blocks must be handed over. */
};

/* Those about segments may be NULL, as may `after_rings`. */
struct ring_reader {
    uint32_t kinds; /* A bit for each enum ring_kind that it reads. */

    /* Returns NULL if the recording has no use for them. */
    void *(*open)(struct ring_host *host);
    void (*close)(void *reader);

    /* Comes just before the segment's first ring of these kinds. Without it, the reader's own state
     * stands for the segment's. */
    void *(*open_segment)(void *reader, const struct segment_view *segment);
    void *(*open_ring)(void *segment, const struct ring_view *ring);

    /* A segment's rings are drained in the order in which they were first seen. */
    void (*drain_ring)(void *ring, const struct ring_drain *drain);
    void (*after_rings)(void *segment, const struct ring_drain *drain);
    void (*after_segments)(void *reader, const struct ring_drain *drain);

    /* After a drain: what was open at that time never ended, for the thread died, called exec or
     * stopped writing. Events that are later than the time are not affected. With 0, the ring has
     * ended at a time that is not known. */
    void (*cut_ring)(void *ring, uint64_t time_ns);

    /* The thread, the program or the recording has ended, and the last drain is done. */
    void (*close_ring)(void *ring);
    void (*close_segment)(void *segment);
};

#define MAX_RING_READERS 4

/* The rows that are left over are NULL. */
extern const struct ring_reader *const ring_reader_types[MAX_RING_READERS];
