/* Why the kernel refused, and what would change its mind. Half a dozen mechanisms all answer EPERM
 * or EACCES, and each has another remedy. Errors, notes and the doctor share these words. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct diagnosis {
    const char *cause; /* One word, for scripts; docs/reference/permissions.md lists them. */
    char why[320];
    char fix[512]; /* A command; empty if none would help. */
};

struct diagnosis diagnosis_make(const char *cause, const char *fix, const char *why_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Both parts as one phrase, returned by value so that it can be an argument. */
struct diagnosis_text {
    char text[sizeof(struct diagnosis) + sizeof "; to allow it: "];
};

struct diagnosis_text diagnosis_text(struct diagnosis diagnosis);

/* Whether an errno is a refusal, and not a lack of something. */
bool is_denial(int error);

/* Of this process. */
bool has_capability(unsigned capability);

/* The highest kernel.perf_event_paranoid that allows each use to a user. Tracepoints also need
 * tracefs, which is root's at any level. */
enum perf_use {
    PERF_USE_TRACEPOINTS = -1,
    PERF_USE_CPUS = 0,
    PERF_USE_KERNEL = 1,
    PERF_USE_OWN = 2
};

/* For perf_event_open on this process or on a CPU. */
struct diagnosis diagnose_perf(int error, enum perf_use use);

enum target_use { TARGET_USE_PERF, TARGET_USE_PTRACE, TARGET_USE_READ };

struct diagnosis diagnose_target(pid_t pid, int error, enum target_use use);

/* Each gives 0 if the kernel would allow it, or else an errno. Neither disturbs the thread. */
int target_try_ptrace(pid_t tid);
int target_try_read(pid_t tid);

/* The same for a command that has yet to be launched. */
int target_try_child_read(void);

/* Whether it has privileges that we lack, so that no setting would let us record it. */
bool target_is_out_of_reach(pid_t pid);
