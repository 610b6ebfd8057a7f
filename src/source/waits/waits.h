/* Gathers the evidence about waits that needs no root: a blocked thread's stack, what it waits on,
 * who keeps it waiting, who released it, and whether a CPU quota held it back. Nothing here stops
 * the target or writes to it. The sampler owns one of these, and calls it on the main thread.
 *
 * It learns of waits from the output of the table of tasks, all of which passes through it.
 * The table lags, so a thread may have woken and blocked elsewhere by the time it is read. What is
 * read is therefore held, and is sent only once the wait is known to have outlasted the read. */
#pragma once

#include "source/source.h"
#include "source/waits/objects/syscalls.h"

struct waits;

struct waits_options {
    size_t stack_size; /* How much of a stack to copy. With 0, waits get no stacks from here. */

    /* Hardware breakpoints may be set to see who ends a wait. This is for a sampler that has perf
     * events, but not the kernel's wake events. */
    bool may_watch;

    bool has_late_stacks; /* The kernel gives a long wait its stack at the end, so none needs haste.
                           */

    /* For a sampler that polls, and so can miss a switch: whether the thread has stayed off the CPU
     * since the table last saw it block. NULL if the table has every switch, at its exact time. */
    bool (*is_still_blocked)(void *context, const struct task *task);
    void *context;
};

/* Call it before the first thread enters the table. `config` and `host` must outlive it. */
struct waits *waits_new(const struct source_config *config, const struct source_host *host,
                        struct waits_options options);

/* Accepts NULL. */
void waits_free(struct waits *waits);

/* It becomes readable when a drain should come sooner than usual. */
int waits_fd(const struct waits *waits);

/* Reads a bounded number of the waits that began before `before_ns`, and looks again at those that
 * matter. Call it at each drain. Returns how many waits it read for the first time. */
size_t waits_read(struct waits *waits, uint64_t before_ns);

/* What the sampler knows of the moment. */
struct waits_restraints {
    bool leaves_register; /* A debug register is needed, beside those of the triggers. */

    /* The target switches so often that breakpoints would slow it, and would use up their budget
     * at once. They are then only for the waits that a trigger is timing. */
    bool is_hectic;
};

void waits_restrain(struct waits *waits, struct waits_restraints restraints);

/* Sends what was read. Call it at each drain, with the time up to which the table is up to date.
 * With exact switches, what was read after that time is held for a later call. */
void waits_send(struct waits *waits, uint64_t time_ns);

/* Whether the next drain may be put off for as long as no thread runs. */
bool waits_are_settled(const struct waits *waits);

/* Whether a recorded process has a CPU quota, whose counter is read at each drain. */
bool waits_watch_quota(const struct waits *waits);

/* What a system call waits on, for a source that gets calls from the kernel. The call may be over,
 * so the program's memory is not read, and there is a timeout only if it is in an argument. The
 * texts last until the next call. */
struct wait_object waits_describe(struct waits *waits, const struct task *task,
                                  const struct syscall *call);
