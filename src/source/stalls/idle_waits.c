#include "source/stalls/idle_waits.h"

#include <string.h>
#include <sys/param.h>

/* The frames of a wait on a condition variable can take this much more stack than a job's. */
#define CONDITION_FRAMES 512

static const unsigned visits_to_settle[] = {
    [WAIT_READ] = 3, [WAIT_ACCEPT] = 1, [WAIT_POLL] = 2, [WAIT_QUEUE] = 1};

static bool is_same(const struct seen_wait *a, const struct seen_wait *b)
{
    return a->class == b->class && (a->class == WAIT_QUEUE ? a->fd == b->fd : a->sp == b->sp);
}

static bool is_habit(const struct seen_wait *wait)
{
    return wait->visits >= visits_to_settle[wait->class];
}

static bool lacks_side(const struct seen_wait *wait)
{
    return (wait->class == WAIT_READ || wait->class == WAIT_POLL) && !wait->has_side;
}

static bool is_settled(const struct seen_wait *wait)
{
    return is_habit(wait) && !lacks_side(wait) && !wait->is_part_of_job;
}

bool idle_waits_need_side(const struct idle_waits *waits)
{
    return waits->count && is_habit(waits->items) && lacks_side(waits->items);
}

/* A client that reads its one connection is waiting for a reply. */
void idle_waits_set_side(struct idle_waits *waits, enum socket_side side)
{
    struct seen_wait *wait = waits->items;
    wait->has_side = true;
    wait->side = side;
    wait->is_part_of_job = wait->class == WAIT_READ && side == SIDE_CLIENT;
}

/* A client's poll may be a window's event loop, and a server's read may be a connection's. Neither
 * is, if the thread goes back up its stack to rest. */
void idle_waits_rest(struct idle_waits *waits, uint64_t sp, bool is_on_lock)
{
    for (struct seen_wait *wait = waits->items; wait < waits->items + waits->count; wait++) {
        bool may_be_job = wait->side == SIDE_CLIENT || wait->side == SIDE_EITHER ||
                          (wait->side == SIDE_SERVER && wait->class == WAIT_READ && is_on_lock);
        wait->is_part_of_job |= may_be_job && sp > wait->sp;
    }
}

bool queue_may_be_for_jobs(const struct seen_wait *wait, uint64_t sp, bool is_on_condition)
{
    return wait->class == WAIT_QUEUE && wait->side != SIDE_SERVER && !wait->is_part_of_job &&
           sp + (is_on_condition ? CONDITION_FRAMES : 0) > wait->sp;
}

void queue_set_serving(struct seen_wait *wait, bool is_serving)
{
    wait->side = is_serving ? SIDE_SERVER : SIDE_UNKNOWN;
    wait->is_part_of_job = !is_serving;
}

/* A loop's own wait can be the deeper one, since it may have a large array of events on the stack.
 * So depth does not matter between a queue and a plainer wait. */
static bool is_loop_around(const struct seen_wait *loop, const struct seen_wait *wait)
{
    bool is_outer = loop->sp > wait->sp;
    if (loop->class == WAIT_QUEUE)
        return wait->class != WAIT_QUEUE || is_outer;
    return loop->class == WAIT_POLL && is_settled(loop) && wait->class == WAIT_READ && is_outer;
}

void idle_waits_forget(struct idle_waits *waits, size_t index)
{
    waits->count--;
    memmove(waits->items + index, waits->items + index + 1,
            (waits->count - index) * sizeof *waits->items);
}

bool idle_waits_take(struct idle_waits *waits, struct seen_wait wait)
{
    if (wait.class == WAIT_OTHER)
        return false;
    bool is_known = false;
    for (size_t i = waits->count; i--;) {
        const struct seen_wait *known = &waits->items[i];
        if (!is_same(known, &wait))
            continue;
        wait.visits = MIN(wait.visits + known->visits, visits_to_settle[WAIT_READ]);
        wait.has_side = known->has_side;
        wait.has_listener = known->has_listener;
        wait.side = known->side;
        wait.is_part_of_job = known->is_part_of_job;
        is_known = true;
        idle_waits_forget(waits, i);
    }
    for (size_t i = 0; !is_known && i < waits->count; i++)
        if (is_loop_around(&waits->items[i], &wait))
            return false;
    /* What was seen before this loop was a handler's wait, or one of start-up. */
    for (size_t i = waits->count; i--;) {
        const struct seen_wait *earlier = &waits->items[i];
        if (is_loop_around(&wait, earlier) && (wait.sp > earlier->sp || !is_settled(earlier)))
            idle_waits_forget(waits, i);
    }
    waits->count = MIN(waits->count + 1, MAX_IDLE_WAITS);
    memmove(waits->items + 1, waits->items, (waits->count - 1) * sizeof *waits->items);
    waits->items[0] = wait;
    return true;
}

bool idle_waits_are_settled(const struct idle_waits *waits)
{
    for (size_t i = 0; i < waits->count; i++)
        if (is_settled(&waits->items[i]))
            return true;
    return false;
}

static bool is_on_connection(const struct seen_wait *wait)
{
    return wait->class == WAIT_READ && wait->side == SIDE_SERVER;
}

/* It does not follow each read, since a handler's reads come and go. */
uint64_t idle_waits_choose_call(const struct idle_waits *waits, uint64_t watched_pc)
{
    const struct seen_wait *latest = waits->items;
    for (const struct seen_wait *wait = latest; wait < latest + waits->count; wait++)
        if (wait->pc == watched_pc && latest->class < WAIT_POLL &&
            !(wait->class == WAIT_ACCEPT && is_on_connection(latest)))
            return watched_pc;
    return latest->pc;
}

/* A thread that serves a connection does not go back to its accept until that is closed, and then
 * the wait on it is forgotten. */
bool idle_waits_are_all_at(const struct idle_waits *waits, uint64_t pc)
{
    bool has_loop = false, has_accept = false, has_connection = false;
    for (const struct seen_wait *wait = waits->items; wait < waits->items + waits->count; wait++) {
        if (wait->class != WAIT_ACCEPT && wait->pc != pc)
            return false;
        has_loop |= wait->class >= WAIT_POLL || (wait->is_read_call && is_settled(wait));
        has_accept |= wait->class == WAIT_ACCEPT;
        has_connection |= is_on_connection(wait);
    }
    return has_loop && (!has_accept || has_connection);
}

bool idle_waits_match(const struct idle_waits *waits, uint64_t sp, uint64_t first_argument)
{
    for (size_t i = 0; i < waits->count; i++) {
        const struct seen_wait *wait = &waits->items[i];
        if (wait->sp == sp || (wait->class == WAIT_QUEUE && (int)first_argument == wait->fd))
            return true;
    }
    return false;
}
