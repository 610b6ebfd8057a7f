#include "code/runtimes/lease.h"

#include "base/units.h"

/* A thing can also go with no collection counted, as when a class is redefined. What is young is
 * the most likely to, so a short lease runs for only a small part of a thing's age. */
#define AGE_PER_LEASE 32
#define SHORT_LEASE_NS (40 * MILLISECOND)
#define LONG_LEASE_NS (2 * SECOND)

/* A process takes its count with it. Its last samples get this part of a thing's age. */
#define AGE_PER_LAST_LEASE 4

#define USUAL_LATENESS_NS (20 * MILLISECOND)

void moment_set_time(struct moment *moment, const struct stack_capture *capture)
{
    read_cache_clear(moment->reads);
    moment->is_past = capture->time_ns && !capture->is_blocked;
    /* All frames of a stack that is as it is now count as one moment. */
    moment->sample_ns = moment->is_past ? capture->time_ns
                                        : clock_now_ns(moment->clock) / MILLISECOND * MILLISECOND;
}

void moment_count(struct moment *moment)
{
    struct collections *known = moment->collections;
    uint32_t count;
    known->tried_ns = clock_now_ns(moment->clock);
    if (!known->address || !runtime_read(moment->runtime, known->address, &count, sizeof count))
        return;
    known->counted_ns = known->tried_ns;
    if (count != (uint32_t)known->epoch) {
        known->quiet_from_ns = clock_now_ns(moment->clock);
        read_cache_clear(moment->reads);
    }
    known->epoch = known->epoch >> 32 << 32 | count;
}

void moment_catch_up(struct moment *moment)
{
    if (moment->collections->tried_ns < moment->sample_ns)
        moment_count(moment);
}

/* Until when it is known, or taken, to have stayed. */
static uint64_t end_of(const struct lease *lease, const struct moment *moment)
{
    if (!lease_is_alive(lease, moment))
        return lease->checked_ns;
    uint64_t age_ns = lease->checked_ns - lease->first_ns;
    return lease->checked_ns +
           (lease->is_long ? LONG_LEASE_NS : MIN(age_ns / AGE_PER_LEASE, SHORT_LEASE_NS));
}

bool lease_is_over(const struct lease *lease, const struct moment *moment, enum wanted wanted)
{
    const struct collections *collections = moment->collections;
    uint64_t time_ns = wanted == AS_OF_NOW ? collections->counted_ns : moment->sample_ns;
    return moment_can_read(moment) && time_ns > end_of(lease, moment);
}

void lease_renew(struct lease *lease, struct moment *moment, enum lease_finding finding)
{
    const struct collections *collections = moment->collections;
    if (finding != FOUND_SAME)
        moment_count(moment);
    if (finding == FOUND_NEW) {
        bool went_uncounted = lease_is_alive(lease, moment);
        lease->first_ns = collections->counted_ns;
        lease->since_ns = went_uncounted ? collections->tried_ns : collections->quiet_from_ns;
    } else if (finding == FOUND_ALIKE && collections->epoch - lease->epoch > lease->is_alive) {
        /* One collection could have freed it, unless it was dead already, and one the other. */
        lease->since_ns = collections->quiet_from_ns;
    }
    lease->checked_ns = collections->counted_ns;
    lease->epoch = collections->epoch;
    lease->is_alive = !moment->is_past || moment->sample_ns >= collections->quiet_from_ns;
    lease->is_long = moment->is_settled;
}

bool lease_covers(const struct lease *lease, const struct moment *moment)
{
    const struct collections *collections = moment->collections;
    bool is_covered =
        lease->checked_ns && (!moment->is_past || moment->sample_ns >= lease->since_ns);
    if (is_covered && !moment_can_read(moment)) {
        uint64_t known_ns = MIN(end_of(lease, moment), collections->counted_ns);
        uint64_t age_ns = minus(known_ns, lease->first_ns);
        is_covered =
            moment->sample_ns <= known_ns + MIN(age_ns / AGE_PER_LAST_LEASE, SHORT_LEASE_NS);
    }
    if (!is_covered && minus(collections->tried_ns, moment->sample_ns) > USUAL_LATENESS_NS)
        runtime_note(moment->runtime,
                     "some %s frames are [unknown], because the recorder was late, and their code "
                     "may have been freed before it was read",
                     moment->runtime->type->language);
    return is_covered;
}
