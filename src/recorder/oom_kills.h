/* Tells an out-of-memory kill from a plain SIGKILL. The kernel counts a kill for the victim's
 * memory cgroup just before it sends the signal, but does not say whose it is. So when the count
 * rises, it is laid to the processes of the cgroup that have died since the last reading, recorded
 * or not. That is sure only if there are no more of them than kills. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum oom_verdict { OOM_NO, OOM_MAYBE, OOM_YES };

struct oom_kills;
struct oom_member; /* A recorded process in its cgroup. */

struct oom_kills *oom_kills_new(void);

/* The members must have been freed. */
void oom_kills_free(struct oom_kills *kills);

/* For each tick. It reads the counts about ten times a second. */
void oom_kills_poll(struct oom_kills *kills);

/* The first looks the cgroup up, and gives NULL if the process has ended. The second takes the
 * parent's, and gives NULL for none. */
struct oom_member *oom_member_new(struct oom_kills *kills, pid_t pid);
struct oom_member *oom_member_fork(const struct oom_member *parent, pid_t pid);

/* These accept NULL. The first is for a process that has died of SIGKILL. */
enum oom_verdict oom_member_verdict(struct oom_member *member);
void oom_member_free(struct oom_member *member);
