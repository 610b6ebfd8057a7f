/* Reads from /proc what a blocked thread is waiting for, in the terms that stalls need. */
#pragma once

#include "base/procfs.h"
#include "source/stalls/idle_waits.h"

/* What a thread gets its work from. The higher, the surer that it serves someone. */
enum input_kind { INPUT_OTHER, INPUT_PIPE, INPUT_SOCKET };

struct seen_wait wait_classify(pid_t tid, const struct procfs_syscall *call);

/* The highest kind among the descriptors that the call waits on. */
enum input_kind wait_input(pid_t tid, const struct procfs_syscall *call);

bool wait_is_on_futex(const struct procfs_syscall *call);

/* Whether the descriptor is known to be no queue of events any more. */
bool queue_is_closed(pid_t tid, int fd);
