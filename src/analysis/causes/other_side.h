/* Turns a clue into the recorded thread that a wait can be followed to. */
#pragma once

#include "analysis/causes/search.h"

struct other_side {
    uint32_t thread; /* 0 if there is none. Then `ending` says why. */
    struct party who;
    enum cause_ending ending;
};

struct other_side other_side_of(struct cause_search *search, const struct wait *wait,
                                const struct clue *clue);
