/* The arguments of a function or probe, from the registers and stack of a breakpoint's hit. */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct hit_state {
    struct regs regs;
    struct stack_copy copy;
};

/* Gives a span that has just begun at the site its labels. Sends a note for one that it lacks. */
void arguments_label(const struct breakpoints *breakpoints, const struct site *site,
                     const struct hit_state *hit, struct span *span);

/* What --on-call keeps. `args` needs room for MAX_ARGS. */
uint32_t arguments_of_hit(const struct site *site, const struct hit_state *hit, struct arg *args);
