/* Follows the threads, processes and mappings of a recording's scope. The recorder owns the
 * target, and passes each change in it on to the sources.
 *
 * The kernel's reports of those changes must be taken in time order with the samples, so it is the
 * sampler that enters them in the table of tasks. What the kernel does not report is found here,
 * through /proc: the threads that were there at the start, a user's new processes, and the threads
 * that enter or leave a cgroup. */
#pragma once

#include "base/error.h"
#include "target/scope.h"
#include "target/tasks.h"

struct target;

/* The scope must outlive it. */
struct target *target_new(const struct scope *scope, struct task_outputs out, clockid_t clock);
void target_free(struct target *target);

struct tasks *target_tasks(struct target *target);

/* Opens something on one thread. On failure it fills in the error and leaves errno set. */
typedef int thread_attacher(void *context, pid_t pid, pid_t tid, struct error *err);

/* Calls `attach` for each running thread of the scope's processes, including those that start
 * meanwhile. With --uid, it skips the processes that are in the table. A thread that has ended is
 * passed over, and so, with a note, is a process that is refused and that the user did not name. */
int target_attach_threads(struct target *target, thread_attacher *attach, void *context,
                          struct error *err);

/* Whether any process was left out for lack of permission. */
bool target_was_refused(const struct target *target);

/* For scopes of whole CPUs: puts every thread of the system, or of the cgroup, in the table. */
void target_adopt_all(struct target *target, uint64_t time_ns);

/* The task of a thread that the kernel has reported, or NULL. On whole CPUs an unknown thread is
 * added, since it may have just entered the cgroup. */
struct task *target_task(struct target *target, pid_t pid, pid_t tid, uint64_t time_ns);

/* A CPU reports a thread for a little while after its exit. This keeps it from being added again.
 */
void target_note_exit(struct target *target, pid_t tid, uint64_t time_ns);

/* For the sampler to call once the table is up to date as of `now_ns`. */
void target_tick(struct target *target, uint64_t now_ns);

/* Passes on what runtimes have had to say since the last time. */
void target_send_notes(struct target *target);

/* With -t: whether all of those threads have ended. */
bool target_threads_have_ended(const struct target *target);
