/* Tells a wait for a CPU that a cgroup's quota caused from one that other threads did. The kernel
 * adds to a cgroup's throttled time as it lets the cgroup run again, so that counter is read at
 * each drain, for those cgroups that have a quota and hold a recorded process. */
#pragma once

#include "base/map.h"
#include "event/event.h"

struct throttling;

/* `mounts` is the path of the table of mounts. */
struct throttling *throttling_new(clockid_t clock, const char *mounts);
void throttling_free(struct throttling *throttling);

/* Whether every quota on the processes that it has looked up can be seen. */
bool throttling_sees_all(const struct throttling *throttling);

/* A thread has been ready to run since that time, and has not run. Or its process is new, and
 * `since_ns` is the present. This finds its cgroups if they may have changed. */
void throttling_notice(struct throttling *throttling, pid_t pid, pid_t tid, uint64_t since_ns,
                       uint64_t now_ns);

void throttling_forget(struct throttling *throttling, pid_t pid);

bool throttling_has_quota(const struct throttling *throttling);

/* Call it at each drain. */
void throttling_poll(struct throttling *throttling);

/* How much of a wait for a CPU, which is over, the process was throttled for. If any, it also gives
 * the cgroup's name, which lasts until the next call. */
uint64_t throttling_during(struct throttling *throttling, pid_t pid, struct range wait,
                           const char **cgroup);
