#include "analysis/causes/causes.h"

#include "analysis/causes/goroutines.h"
#include "analysis/causes/keepers.h"
#include "analysis/causes/on_cpu.h"
#include "analysis/causes/other_side.h"
#include "analysis/causes/pauses.h"
#include "analysis/causes/sentence.h"
#include "analysis/causes/series.h"
#include "analysis/causes/wait_kind.h"

/* This bounds the search of one stretch to about a second, whatever a file holds. */
#define MOST_STEPS 20000000
#define SLICES_PER_STEP 16

/* A thread that is killed leaves its wait, and is gone within this time. */
#define LONGEST_DEATH_NS (50 * MILLISECOND)

/* One thread of the chain that is being followed. */
struct hop {
    const struct hop *previous; /* The one that waits for it, or NULL. */
    unsigned depth;
    uint32_t thread, link;

    /* How `previous` waits for it. */
    const struct wait *wait;
    const struct clue *clue;

    /* What has been worked out about its waits so far. */
    struct series series;
    const struct wait *last_poll;
    bool has_last_poll;
};

static void follow_thread(struct cause_search *search, struct hop *hop, struct range range);

static void account(struct cause_search *search, const struct hop *hop, const struct wait *wait,
                    struct range range, struct cause cause)
{
    cause.dur_ns = range_length(range);
    cause.link = hop->link;
    cause.who = party_of(search->catalog, hop->thread);
    if (wait) {
        cause.stack = catalog_user_stack(search->catalog, wait->stack);
        cause.waited_on = wait_kind(search, wait);
        cause.futex_use = futex_use_of(search, wait);
        cause.syscall = wait->object.syscall;
        cause.object = cause.object ?: wait_object_name(search, wait);
    }
    if (cause.dur_ns)
        ledger_add(&search->ledger, search->catalog, cause);
}

static void account_unknown(struct cause_search *search, const struct hop *hop,
                            const struct wait *wait, struct range range, enum cause_ending ending)
{
    account(search, hop, wait, range, (struct cause){CAUSE_UNKNOWN, .ending = ending});
}

/* Whether nothing that the thread waited for ever came. */
static bool is_endless(const struct cause_search *search, const struct wait *wait)
{
    return wait->ended_ns == UINT64_MAX ||
           minus(index_thread_end(search->index, wait->thread), wait->ended_ns) < LONGEST_DEATH_NS;
}

/* Gives the hop of the chain that already has this one's thread, or NULL. */
static const struct hop *find_cycle(const struct hop *hop)
{
    const struct hop *earlier = hop->previous;
    while (earlier && earlier->thread != hop->thread)
        earlier = earlier->previous;
    return earlier;
}

/* Two peers can seem to wait for each other while one has been woken and has yet to run. */
static bool is_deadlock(struct cause_search *search, const struct hop *hop, const struct hop *first)
{
    for (; hop != first; hop = hop->previous) {
        bool is_peer = hop->clue->other.evidence == EVIDENCE_PEER;
        if (evidence_ends_wait(hop->clue->other.evidence) || !is_endless(search, hop->wait) ||
            (is_peer && (hop->wait->object.timeout_ns || wait_is_multiplexed(search, hop->wait))))
            return false;
    }
    return true;
}

static bool is_with_peer(enum waited_on kind)
{
    return kind == WAITED_ON_PIPE || kind == WAITED_ON_EVENTFD || kind == WAITED_ON_SOCKET ||
           kind == WAITED_ON_NETWORK || kind == WAITED_ON_POLL;
}

static void follow_keeper(struct cause_search *search, const struct hop *hop,
                          const struct wait *wait, struct keeper keeper)
{
    enum waited_on kind = wait_kind(search, wait);
    struct other_side side = keeper.clue ? other_side_of(search, wait, keeper.clue)
                                         : (struct other_side){.ending = ENDS_WITHOUT_CLUE};
    struct hop next = {
        hop,         hop->depth + 1,
        side.thread, .wait = wait,
        keeper.clue, .series.until_ns = MIN(hop->series.until_ns, wait_over_ns(wait))};
    const struct hop *cycle = side.thread ? find_cycle(&next) : NULL;
    if (kind == WAITED_ON_NETWORK && !side.thread) {
        account(search, hop, wait, keeper.range, (struct cause){.kind = CAUSE_NETWORK});
        return;
    }
    if (keeper.clue && keeper.clue == wait_client(search, wait) && !keeper.clue->other.pid) {
        account(search, hop, wait, keeper.range,
                (struct cause){CAUSE_NETWORK, .object = side.who.name});
        return;
    }
    if (!side.who.name || next.depth > MAX_CHAIN || (cycle && !is_deadlock(search, &next, cycle))) {
        account_unknown(search, hop, wait, keeper.range, ENDS_WITHOUT_CLUE);
        return;
    }
    struct link link = {hop->link,
                        party_of(search->catalog, hop->thread),
                        side.who,
                        hop->thread,
                        side.thread,
                        catalog_user_stack(search->catalog, wait->stack),
                        kind,
                        wait_object_name(search, wait),
                        futex_use_of(search, wait),
                        .evidence = keeper.clue->other.evidence};
    next.link = ledger_link(&search->ledger, link, keeper.range);
    if (cycle) {
        account_unknown(search, &next, NULL, keeper.range, ENDS_DEADLOCKED);
    } else if (side.thread && index_left_out(search->index, side.thread)) {
        account_unknown(search, &next, NULL, keeper.range, ENDS_TOO_BUSY);
    } else if (side.thread) {
        follow_thread(search, &next, keeper.range);
    } else {
        bool is_remote = side.ending == ENDS_UNRECORDED && is_with_peer(kind);
        ledger_add(&search->ledger, search->catalog,
                   (struct cause){is_remote ? CAUSE_NETWORK : CAUSE_UNKNOWN, side.ending,
                                  range_length(keeper.range), next.link, side.who,
                                  .object = wait->object.name});
    }
}

static const struct clue *last_clue(const struct cause_search *search, const struct wait *wait)
{
    return wait->wake.other.name || !wait->clue_count
               ? &wait->wake
               : &index_clues(search->index, wait)[wait->clue_count - 1];
}

/* An event loop wakes for many clients while one of them waits for it. Only what woke it last can
 * have led to its answer. Its other waits were idleness, and blaming their wakers would be wrong.
 */
static bool was_idle(struct cause_search *search, struct hop *hop, const struct wait *wait)
{
    if (!hop->previous || !wait_is_multiplexed(search, wait))
        return false;
    const struct clue *client = wait_client(search, wait);
    if (client &&
        (!waker_is_program(wait->wake.other) || wait->wake.other.pid == client->other.pid))
        return false;
    struct range rest = {wait->began_ns, wait_over_ns(hop->wait)};
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, hop->thread,
                                             range_overlap(rest, search->whole));
         !hop->has_last_poll && index_next(&walk); search->steps_left--) {
        /* It may well be back in its loop before the thread that it woke has run. */
        const struct wait *later = index_wait(search->index, &walk.at);
        if (later && later->ended_ns <= rest.end_ns &&
            catalog_user_stack(search->catalog, later->stack) ==
                catalog_user_stack(search->catalog, wait->stack))
            hop->last_poll = later;
    }
    hop->has_last_poll = true;
    if (!hop->last_poll || hop->last_poll == wait ||
        catalog_user_stack(search->catalog, hop->last_poll->stack) !=
            catalog_user_stack(search->catalog, wait->stack))
        return false;
    const struct waker *own = &last_clue(search, wait)->other,
                       *last = &last_clue(search, hop->last_poll)->other;
    return own->tid != last->tid || own->pid != last->pid || own->evidence != last->evidence;
}

static enum cause_kind kind_of_own_wait(enum waited_on waited_on)
{
    static const enum cause_kind kinds[WAITED_ON_END] = {[WAITED_ON_FILE] = CAUSE_DISK,
                                                         [WAITED_ON_TIMER] = CAUSE_SLEEP,
                                                         [WAITED_ON_MEMORY] = CAUSE_MEMORY,
                                                         [WAITED_ON_STOPPED] = CAUSE_STOPPED,
                                                         [WAITED_ON_GPU] = CAUSE_GPU,
                                                         [WAITED_ON_DISPLAY] = CAUSE_DISPLAY,
                                                         [WAITED_ON_CPU_QUOTA] = CAUSE_THROTTLED};
    return kinds[waited_on];
}

static void follow_wait(struct cause_search *search, struct hop *hop, const struct wait *wait,
                        struct range range)
{
    enum cause_kind own = kind_of_own_wait(wait_kind(search, wait));
    if (wait->is_doubtful || (!own && search->steps_left <= 0)) {
        account_unknown(search, hop, NULL, range, ENDS_UNSEEN);
        return;
    }
    if (own) {
        account(search, hop, wait, range, (struct cause){.kind = own});
        return;
    }
    const char *pause = pause_of_wait(search, wait, range);
    if (pause) {
        account(search, hop, wait, range,
                (struct cause){CAUSE_STOPPED, ENDS_PAUSED, .object = pause});
        return;
    }
    const struct wait *like;
    const struct clue *holder = series_bridge(search, wait, &like);
    if (holder) {
        follow_keeper(search, hop, like, (struct keeper){range, holder});
        return;
    }
    const struct wait *last = series_last(search, &hop->series, wait);
    if (!last) {
        account_unknown(search, hop, wait, range, ENDS_WOKEN_BY_SEVERAL);
        return;
    }
    if (was_idle(search, hop, last)) {
        account_unknown(search, hop, wait, range, ENDS_IDLE);
        return;
    }
    bool can_give_up = !wait_is_on_runtime_lock(search, last);
    if (can_give_up && wait_timed_out(last) && hop->series.retries.may_go_on) {
        account_unknown(search, hop, wait, range, ENDS_WITHOUT_CLUE);
        return;
    }
    if (can_give_up && wait_timed_out(last)) {
        account(search, hop, wait, range, (struct cause){CAUSE_SLEEP, .ending = ENDS_TIMED_OUT});
        return;
    }
    if (can_give_up && wait_may_have_timed_out(search, last)) {
        account_unknown(search, hop, wait, range, ENDS_WITHOUT_CLUE);
        return;
    }
    struct keepers keepers = keepers_find(search, wait, last, hop->series.retries.start_ns, range);
    vec_each (keeper, &keepers)
        follow_keeper(search, hop, last, *keeper);
    search->steps_left -= (int64_t)keepers.count;
    vec_free(&keepers);
}

static void follow_states(struct cause_search *search, struct hop *hop, struct range range)
{
    uint64_t at_ns = range.start_ns;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, hop->thread, range);
         index_next(&walk); search->steps_left--) {
        struct range state = range_of(&walk.at);
        account_unknown(search, hop, NULL, (struct range){at_ns, state.start_ns}, ENDS_UNSEEN);
        at_ns = state.end_ns;
        const struct wait *wait = index_wait(search->index, &walk.at);
        uint32_t cpu = walk.at.cpu;
        if (wait) {
            struct range asleep = range_overlap(state, (struct range){0, wait_over_ns(wait)});
            if (range_length(asleep))
                follow_wait(search, hop, wait, asleep);
            state.start_ns = asleep.end_ns;
            cpu = walk.next != walk.end ? walk.next->cpu : cpu;
        }
        bool is_running = walk.at.state == THREAD_RUNNING;
        /* Where states are estimates, a sample can fall in any of them. */
        if (is_running || search->info->state_tick_ns)
            account_running(search, hop->link, hop->thread, range_of(&walk.at),
                            is_running ? walk.at.dur_ns : 0);
        if (!is_running && range_length(state))
            account_runnable(search, hop->link, hop->thread, state, cpu);
    }
    account_unknown(search, hop, NULL, (struct range){at_ns, range.end_ns}, ENDS_UNSEEN);
}

/* A call that waits for the GPU or the display does so whatever the thread's state, since some
 * drivers spin, and some hand the work to threads of their own. */
static void follow_thread(struct cause_search *search, struct hop *hop, struct range range)
{
    uint64_t at_ns = range.start_ns;
    struct index_walk walk = index_walk(search->index, INDEX_SLICES, hop->thread, range);
    search->steps_left -= walk.next ? (walk.end - walk.next) / SLICES_PER_STEP : 0;
    while (search->steps_left > 0 && index_next(&walk)) {
        struct range call = range_overlap(range_of(&walk.at), (struct range){at_ns, range.end_ns});
        if (!walk.at.role || !range_length(call))
            continue;
        follow_states(search, hop, (struct range){at_ns, call.start_ns});
        account(search, hop, NULL, call,
                (struct cause){walk.at.role == SLICE_WAITS_FOR_GPU ? CAUSE_GPU : CAUSE_DISPLAY,
                               .object = walk.at.name});
        at_ns = call.end_ns;
    }
    follow_states(search, hop, (struct range){at_ns, range.end_ns});
}

struct cause_search *cause_search_new(const struct index *index, const struct input *input,
                                      const char *event)
{
    struct cause_search *search = must_calloc(1, sizeof *search);
    *search = (struct cause_search){index, input->catalog, &input->info, .event = event};
    return search;
}

void cause_search_free(struct cause_search *search)
{
    vec_free(&search->meanings);
    vec_free(&search->pause_roles);
    locks_free(search->locks);
    free(search);
}

struct causes causes_find(struct cause_search *search, const struct event *trigger,
                          struct range whole)
{
    search->whole = whole;
    search->steps_left = MOST_STEPS;
    struct stints stints = index_stints(search->index, trigger);
    vec_each (stint, &stints) {
        if (stint->state == THREAD_RUNNING)
            follow_thread(search,
                          &(struct hop){.thread = stint->thread, .series = {UINT64_MAX, true}},
                          stint->range);
        else
            account_off_thread(search, trigger, stint);
    }
    vec_free(&stints);
    struct causes causes = ledger_close(&search->ledger, search->catalog);
    causes_put_in_words(&causes, search->catalog, search->info);
    return causes;
}

void causes_free(struct causes *causes)
{
    vec_free(&causes->links);
    vec_free(causes);
}
