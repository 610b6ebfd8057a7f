/* Makes the recorder drain more often, while waits come that a drain every few milliseconds would
 * miss. Without privilege the kernel gives no stack at a switch, so a wait has one only if the
 * recorder looks while it lasts. Each look costs CPU time, so this has a budget of its own. */
#pragma once

#include "source/waits/budget.h"

/* While in haste, waits of this age are read, since they may not last until the next look. */
#define HASTY_AGE_NS (250 * MICROSECOND)

struct haste {
    int fd; /* A timer, which is readable when a look is due. */
    bool is_on;
    uint64_t wanted_ns[URGENCY_END]; /* When a wait last called for it. */
    struct budget budget;
};

void haste_open(struct haste *haste);
void haste_close(struct haste *haste);

/* Whether a wait of this length needs haste to be sure of its stack. */
static inline bool haste_would_help(uint64_t dur_ns)
{
    return dur_ns >= MILLISECOND && dur_ns < 5 * MILLISECOND;
}

/* Call it after each look, with the number of waits that it read. */
void haste_update(struct haste *haste, size_t read_count, uint64_t now_ns);
