/* Turns what the programs say of other threads into the other side of a wait. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "event/wait.h"
#include "source/ebpf/records.h"

struct actor_name {
    char text[sizeof((struct ebpf_actor *)0)->name + 3];
};

/* The result points into `name`. A kernel thread has no ids, and its name is in brackets. */
struct waker actor_as_waker(const struct ebpf_actor *actor, struct actor_name *name);

/* Whether other threads had the CPU for most of the time that the thread was runnable. If one
 * thread or one process did, that is the blocker; otherwise the blocker has no evidence. */
bool resume_was_crowded_out(const struct ebpf_resume *resume, struct waker *blocker,
                            struct actor_name *name);
