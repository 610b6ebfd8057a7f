#include "source/waits/haste.h"

#include <sys/timerfd.h>

#include "base/file.h"

/* With HASTY_AGE_NS and the time to wake and read, this is under a millisecond. */
#define PERIOD_NS (600 * MICROSECOND)
#define RUSH_PERIOD_NS (150 * MICROSECOND)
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
    static const uint64_t calm_ns[URGENCY_END] = {CALM_NS, CALM_NS, 10 * MILLISECOND};
    /* Each leaves some for the more urgent. */
    static const uint64_t limit_ns[URGENCY_END] = {BUDGET_LIMIT_NS / 8 * 5, BUDGET_LIMIT_NS / 4 * 3,
                                                   BUDGET_LIMIT_NS};
    return haste->wanted_ns[urgency] &&
           minus(now_ns, haste->wanted_ns[urgency]) < calm_ns[urgency] &&
           haste->budget.spent_ns < limit_ns[urgency];
}

void haste_update(struct haste *haste, size_t read_count, uint64_t now_ns)
{
    bool was_on = haste->is_on;
    budget_earn(&haste->budget, now_ns);
    if (was_on)
        budget_spend(&haste->budget, URGENCY_IN_SPAN, LOOK_COST_NS + read_count * READ_COST_NS);
    haste->is_rushing = is_wanted(haste, URGENCY_FIRED, now_ns);
    haste->is_on = haste->is_rushing || is_wanted(haste, URGENCY_IN_SPAN, now_ns) ||
                   is_wanted(haste, URGENCY_NONE, now_ns);
    long period_ns = haste->is_rushing ? RUSH_PERIOD_NS : haste->is_on ? PERIOD_NS : 0;
    /* Setting the timer also makes it unreadable. */
    if (was_on || haste->is_on)
        timerfd_settime(haste->fd, 0, &(struct itimerspec){.it_value.tv_nsec = period_ns}, NULL);
}
