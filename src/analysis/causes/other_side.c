#include "analysis/causes/other_side.h"

#include "analysis/causes/wait_kind.h"

/* What a recorded process did during a range. */
struct activity {
    uint32_t main_thread, runner;
    size_t threads, runners;
};

static bool ran(struct cause_search *search, uint32_t thread, struct range range, bool *was_alive)
{
    *was_alive = index_left_out(search->index, thread);
    if (*was_alive)
        return true;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, thread, range);
         index_next(&walk); search->steps_left--) {
        *was_alive = true;
        /* Where states are estimates, a brief turn on a CPU may show only as the wait for one. */
        if (walk.at.state == THREAD_RUNNING ||
            (search->info->state_tick_ns && !index_wait(search->index, &walk.at)))
            return true;
    }
    return false;
}

static struct activity activity_of(struct cause_search *search, pid_t pid, struct range range)
{
    struct activity activity = {0};
    for (uint32_t id = 1; id < search->catalog->threads.count; id++, search->steps_left--) {
        const struct thread *thread = &search->catalog->threads.items[id];
        bool was_alive = false;
        if (thread->pid == pid && ran(search, id, range, &was_alive)) {
            activity.runners++;
            activity.runner = id;
        }
        activity.threads += was_alive;
        activity.main_thread = was_alive && thread->tid == pid ? id : activity.main_thread;
    }
    return activity;
}

static bool is_listening(struct cause_search *search, const struct wait *wait, pid_t client)
{
    enum waited_on kind = wait_kind(search, wait);
    if (!kind || wait_is_multiplexed(search, wait))
        return true;
    if (kind != WAITED_ON_SOCKET && kind != WAITED_ON_PIPE)
        return false;
    for (uint32_t i = 0; i < wait->clue_count; i++)
        if (index_clues(search->index, wait)[i].other.pid == client)
            return true;
    return !wait->clue_count;
}

/* A server's thread that went back to waiting for requests has passed this one to another. */
static bool passed_it_on(struct cause_search *search, uint32_t thread, const struct wait *wait)
{
    struct range during =
        range_overlap((struct range){wait->began_ns, wait_over_ns(wait)}, search->whole);
    pid_t client = search->catalog->threads.items[wait->thread].pid;
    uint64_t listened_ns = 0;
    unsigned rounds = 0;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, thread, during);
         index_next(&walk); search->steps_left--) {
        const struct wait *own = index_wait(search->index, &walk.at);
        if (!own || !is_listening(search, own, client))
            continue;
        listened_ns +=
            range_length(range_overlap(range_of(&walk.at), (struct range){0, wait_over_ns(own)}));
        rounds += wait_kind(search, own) != WAITED_ON_UNKNOWN;
    }
    /* It may be in its loop as the request comes, and again before the answer is read. */
    return rounds > 2 || listened_ns > range_length(during) / 4;
}

struct other_side other_side_of(struct cause_search *search, const struct wait *wait,
                                const struct clue *clue)
{
    const struct catalog *catalog = search->catalog;
    struct range during =
        range_overlap((struct range){wait->began_ns, wait->ended_ns}, search->whole);
    bool is_over = wait->ended_ns <= search->whole.end_ns,
         is_futex = wait_kind(search, wait) == WAITED_ON_FUTEX;
    struct other_side side = {clue->thread, party_of_clue(catalog, clue), ENDS_UNRECORDED};

    /* A process closes its descriptors and tells its parent in whichever thread exits last. */
    bool has_exited =
        clue->thread && !is_futex && index_thread_end(search->index, clue->thread) <= clue->time_ns;
    if (side.who.pid && (!side.who.tid || has_exited)) {
        struct activity activity = activity_of(search, side.who.pid, during);
        if (has_exited || clue->other.evidence == EVIDENCE_CHILD || activity.threads == 1)
            side.thread = activity.main_thread;
        else if (activity.runners == 1 && is_over)
            side.thread = activity.runner;
        side.ending = activity.threads ? ENDS_AT_PROCESS : ENDS_UNRECORDED;
    }

    if (side.thread && clue->other.evidence == EVIDENCE_PEER &&
        passed_it_on(search, side.thread, wait)) {
        pid_t pid = catalog->threads.items[side.thread].pid;
        if (activity_of(search, pid, during).threads > 1)
            return (struct other_side){
                0, {catalog_process_name(catalog, pid), pid, 0}, ENDS_AT_PROCESS};
    }

    /* If the wait ended and the peer never ran, something else ended it. */
    bool was_alive;
    if (side.thread && clue->other.evidence == EVIDENCE_PEER && is_over &&
        !ran(search, side.thread, during, &was_alive))
        return (struct other_side){.ending = ENDS_WITHOUT_CLUE};
    if (side.thread)
        side.who = party_of(catalog, side.thread);
    return side;
}
