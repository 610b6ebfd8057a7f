/* Tells an out-of-memory kill from a plain SIGKILL. The kernel counts a kill for the victim's
 * memory cgroup before it sends the signal, but does not say whose it is. So each is laid to the
 * first recorded process of that cgroup to die of SIGKILL within a second or two. Where cgroups
 * have no such count, that of the whole machine is used. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct oom_kills;
struct oom_counter;

struct oom_kills *oom_kills_new(void);
void oom_kills_free(struct oom_kills *kills);

/* The counter that a live process's kill would show in, or NULL if it has ended. Each of these two
 * gives a reference, which oom_counter_release() ends. All three accept NULL. */
struct oom_counter *oom_counter_find(struct oom_kills *kills, pid_t pid);
struct oom_counter *oom_counter_retain(struct oom_counter *counter);
void oom_counter_release(struct oom_counter *counter);

/* Whether it has a recent kill that is not accounted for. That one then is. */
bool oom_counter_claim(struct oom_counter *counter);

/* Call it once a second. */
void oom_kills_age(struct oom_kills *kills);
