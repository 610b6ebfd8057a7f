/* Finds the thread that owns a lock, or that is being joined, from the lock's own memory.
 *
 * Any word can look like a thread's id. So an owner is believed only if the kernel or the waiter's
 * code shows what type of lock this is, every field fits that type, and the thread exists and can
 * reach the lock. The words are only compared, and none is kept. */
#pragma once

#include "source/waits/wait.h"

/* For a wait on a futex. It gives all zeros if there is no owner, or no proof. */
struct blocker futex_owner(struct survey *survey, const struct wait *wait);

/* Whether that could ever find one for this wait. */
bool futex_may_have_owner(const struct wait *wait);
