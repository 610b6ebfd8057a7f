/* One program's segment, which the recorder has mapped and turned on. It finds the segment's rings,
 * checks their headers, and passes each to the reader of its kind. */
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

struct attachment {
    struct ring_readers *readers;
    struct segment_view view;
    int fd;
    uint64_t inode;

    /* Set by the owner. `is_unmapped` says that the process no longer has the segment. `has_ended`
     * follows a drain later, when the sampler has reported the exec or exit that caused it. */
    bool is_unmapped, has_ended;
    VEC(uint64_t) execs; /* Times of possible execs since the segment was last seen. */

    pid_t inner_pid; /* In its own PID namespace. */
    uint32_t timeouts;
    uint64_t lost_without_ring, lost_without_counter, ring_bytes;
    uint64_t gpu_read, gpu_moved_ns; /* When the GPU's worker was last seen idle or moving. */
    void *segment_states[MAX_RING_READERS];
    VEC(struct attached_ring *) rings; /* Oldest first. */
    bool is_attached[SEGMENT_MAX_RINGS];
};

/* `fd` may be an O_PATH one, and stays the caller's. Fails with EBUSY if another recorder has the
 * segment, with EAGAIN if the program has yet to set it up, and with EINVAL if it is not one. */
struct attachment *attachment_open(struct ring_readers *readers, pid_t pid, int fd);

void attachment_drain(struct attachment *attachment, const struct ring_drain *drain);

/* The thread ended at that time. The next drain cuts what its rings had open. */
void attachment_cut_thread(struct attachment *attachment, pid_t tid, uint64_t time_ns);

/* Turns the segment off. */
void attachment_close(struct attachment *attachment);
