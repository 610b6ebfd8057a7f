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
    bool is_rushing; /* A trigger has fired, and its thread's waits are read however young. */
    uint64_t wanted_ns[URGENCY_END]; /* When a wait last called for it. */
    struct budget budget;
};

void haste_open(struct haste *haste);
void haste_close(struct haste *haste);

/* No look is quick enough for a shorter wait. */
#define SHORTEST_HASTY_NS (100 * MICROSECOND)

/* Takes each wait that has ended, and had no stack from the kernel. A spike can be made of many
 * waits of under a millisecond, such as reads from a disk. */
static inline void haste_note(struct haste *haste, enum urgency urgency, struct range wait)
{
    uint64_t dur_ns = wait.end_ns - wait.start_ns;
    if (dur_ns >= MILLISECOND && dur_ns < 5 * MILLISECOND)
        haste->wanted_ns[MIN(urgency, URGENCY_IN_SPAN)] = wait.end_ns;
    else if (dur_ns < MILLISECOND && urgency == URGENCY_FIRED)
        haste->wanted_ns[urgency] = wait.end_ns;
}

/* Call it after each look, with the number of waits that it read. */
void haste_update(struct haste *haste, size_t read_count, uint64_t now_ns);
