#include "source/waits/haste.h"

#include <sys/timerfd.h>

#include "base/file.h"

/* With HASTY_AGE_NS and the time to wake and read, this is under a millisecond. */
#define PERIOD_NS (600 * MICROSECOND)
#define CALM_NS (500 * MILLISECOND)

/* Twice what they take, so that haste gets half of a budget's rate. */
#define LOOK_COST_NS (30 * MICROSECOND)
#define READ_COST_NS (60 * MICROSECOND)

void haste_open(struct haste *haste)
{
    *haste = (struct haste){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
}

void haste_close(struct haste *haste)
{
    file_close(&haste->fd);
}

static bool is_wanted(const struct haste *haste, enum urgency urgency, uint64_t now_ns)
{
    return haste->wanted_ns[urgency] && minus(now_ns, haste->wanted_ns[urgency]) < CALM_NS;
}

void haste_update(struct haste *haste, size_t read_count, uint64_t now_ns)
{
    struct budget *budget = &haste->budget;
    budget_earn(budget, now_ns);
    if (haste->is_on)
        budget_spend(budget, URGENCY_IN_SPAN, LOOK_COST_NS + read_count * READ_COST_NS);
    /* A quarter is kept for the threads that a trigger is timing. */
    bool is_timed =
        is_wanted(haste, URGENCY_IN_SPAN, now_ns) || is_wanted(haste, URGENCY_FIRED, now_ns);
    bool is_on = is_timed ? budget_allows(budget, URGENCY_FIRED)
                          : is_wanted(haste, URGENCY_NONE, now_ns) &&
                                budget->spent_ns < BUDGET_LIMIT_NS / 4 * 3;
    /* Setting the timer also makes it unreadable. */
    if (is_on || haste->is_on)
        timerfd_settime(haste->fd, 0,
                        &(struct itimerspec){.it_value.tv_nsec = is_on ? PERIOD_NS : 0}, NULL);
    haste->is_on = is_on;
}
