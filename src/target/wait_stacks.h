/* Reads blocked threads' stacks through /proc and process_vm_readv. That takes no privilege beyond
 * ptrace's rules, and does not disturb the thread.
 *
 * The table of tasks lags, so a thread may have woken and blocked elsewhere by the time it is read.
 * The caller therefore reads, brings the table up to date, and then sends. Only the stacks of waits
 * that did not end meanwhile are sent. */
#pragma once

#include "target/tasks.h"

struct read_wait {
    struct unread_wait wait;
    size_t first_frame;
    struct raw_stack stack;
};

struct wait_stacks {
    VEC(struct read_wait) read;
    struct frame_list frames, scratch;
    VEC(uint8_t) bytes;
};

/* Reads a bounded number of the waits that began before `before_ns`, oldest first. Returns how
 * many. */
size_t wait_stacks_read(struct wait_stacks *stacks, struct tasks *tasks, uint64_t before_ns,
                        size_t stack_size);

void wait_stacks_send(struct wait_stacks *stacks, struct tasks *tasks, uint64_t time_ns);
void wait_stacks_free(struct wait_stacks *stacks);
