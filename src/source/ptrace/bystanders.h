/* Chooses the threads that a hold must look after as well; hold.h says why. */
#pragma once

#include "source/ptrace/census.h"
#include "source/ptrace/hold.h"

void bystanders_choose(const struct census *census, const struct watched_thread *sampled,
                       struct hold *hold);
