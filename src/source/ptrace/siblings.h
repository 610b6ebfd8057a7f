/* Chooses the other threads of a process that a stop must trace too. stop.h says why. */
#pragma once

#include "source/polled/discovery.h"
#include "source/ptrace/stop.h"

void siblings_choose(const struct discovery *discovery, const struct watched_thread *sampled,
                     struct ptrace_stop *stop);
