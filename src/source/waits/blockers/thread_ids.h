/* A program knows threads by their ids in its own PID namespace. These turn such an id into the
 * recorder's, or give 0 if there is no such thread. */
#pragma once

#include "source/waits/survey.h"

/* Among the threads of the process `pid`. */
pid_t thread_in_process(struct survey *survey, pid_t pid, uint32_t inner_id);

/* Among the threads in the namespace of the process `pid`. In the recorder's own namespace, the id
 * is given back unchecked. In another, only recorded threads are found. */
pid_t thread_in_namespace(struct survey *survey, pid_t pid, uint32_t inner_id);

/* The other way: a thread's id in its own namespace, or 0. */
uint32_t thread_inner_id(pid_t tid);

/* A process's thread, if it has just one. Otherwise 0. */
pid_t only_thread(pid_t pid);

/* Its PID namespace's inode, or 0 if it has ended. */
uint64_t namespace_of_process(struct survey *survey, pid_t pid);
