/* One segment that the recorder has turned on: checks its rings, and passes each to its reader. */
#pragma once

#include "source/inprocess/ring_reader.h"

/* What all attachments share. */
struct ring_readers {
    struct ring_host host;
    struct channel_address address; /* This recorder's. */
    struct {
        const struct ring_reader *type;
        void *state;
    } items[MAX_RING_READERS];
    size_t count;
    uint64_t last_serial;
};

struct attached_ring {
    struct ring_view view;
    size_t reader;
    void *state; /* NULL if nobody reads it. */
    uint64_t cut_ns;
};

struct attachment {
    struct ring_readers *readers;
    struct segment_view view;
    int fd;
    uint64_t inode;

    /* Its process no longer has it. Set this only once the sampler has told all up to then. */
    bool has_ended;
    bool is_missed;      /* The step before that. */
    VEC(uint64_t) execs; /* When it may have ended, since it was last seen. */

    bool is_in_namespace;
    pid_t inner_pid;
    uint32_t timeouts;
    uint64_t lost_without_ring, ring_bytes;
    void *segment_states[MAX_RING_READERS];
    bool is_segment_open[MAX_RING_READERS];
    VEC(struct attached_ring *) rings; /* Oldest first. */
    bool is_attached[SEGMENT_MAX_RINGS];
};

/* `fd` may be an O_PATH one, and stays the caller's. Fails with EBUSY if another recorder has the
 * segment, with EAGAIN if the program has yet to set it up, and with EINVAL if it is not one. */
struct attachment *attachment_open(struct ring_readers *readers, pid_t pid, int fd);

void attachment_drain(struct attachment *attachment, const struct ring_drain *drain);

/* It takes effect at the next drain. */
void attachment_cut_thread(struct attachment *attachment, pid_t tid, uint64_t time_ns);

/* Turns the segment off. */
void attachment_close(struct attachment *attachment);
