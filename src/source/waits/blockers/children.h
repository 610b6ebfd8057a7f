/* Finds the child process that a thread is waiting for. */
#pragma once

#include "source/waits/wait.h"

/* For WAITED_ON_CHILD. A wait for any child has a blocker only if there is just one. */
struct blocker awaited_child(struct survey *survey, const struct wait *wait);
