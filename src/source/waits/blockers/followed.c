#include "source/waits/blockers/followed.h"

#include "source/waits/blockers/children.h"
#include "source/waits/blockers/clients.h"
#include "source/waits/blockers/owners.h"
#include "source/waits/objects/objects.h"

#define MAX_FOLLOWED 128
#define MAX_HOPS 16

/* A wait that no trigger asks about must last this long before its peer is looked for. */
#define SHORTEST_IDLE_NS (4 * MILLISECOND)

/* Until a trigger fires, its wait must last this long before clients are looked for. */
#define SHORTEST_WITH_CLIENTS_NS (40 * MILLISECOND)
#define CLIENTS_PER_LOOK 8

/* A blocker is sent at least this often, so that a snapshot has it however old the wait is. */
#define LONGEST_INTERVAL_NS SECOND

enum urgency span_urgency(const struct triggers *triggers, pid_t tid)
{
    static const enum urgency by_state[] = {
        [SPAN_NONE] = URGENCY_NONE, [SPAN_OPEN] = URGENCY_IN_SPAN, [SPAN_FIRED] = URGENCY_FIRED};
    return by_state[triggers_span_state(triggers, tid)];
}

static void remove_at(struct followed *followed, size_t index)
{
    if (followed->foremost == followed->list.items[index])
        followed->foremost = NULL;
    wait_free(followed->list.items[index]);
    vec_remove(&followed->list, index, 1);
}

static bool has_another_side(const struct wait *wait)
{
    static const bool by_kind[WAITED_ON_END] = {
        [WAITED_ON_FUTEX] = true,  [WAITED_ON_PIPE] = true,      [WAITED_ON_EVENTFD] = true,
        [WAITED_ON_SOCKET] = true, [WAITED_ON_FILE_LOCK] = true, [WAITED_ON_SIGNAL] = true,
        [WAITED_ON_CHILD] = true};
    return by_kind[wait->waited_on] || wait->needs_search ||
           (wait->waited_on == WAITED_ON_POLL && wait->descriptors.count) || wait_is_fault(wait);
}

static unsigned worth(const struct wait *wait)
{
    return 2u * wait->urgency + (wait->blocker.tid != 0);
}

bool followed_add(struct followed *followed, struct wait *wait)
{
    sightings_add(&followed->sightings, wait);
    if (!has_another_side(wait)) {
        wait_free(wait);
        return false;
    }
    vec_push(&followed->list, wait);
    if (followed->list.count <= MAX_FOLLOWED)
        return true;
    size_t least = 0;
    for (size_t i = 1; i < followed->list.count; i++) {
        const struct wait *a = followed->list.items[i], *b = followed->list.items[least];
        if (worth(a) < worth(b) || (worth(a) == worth(b) && a->start_ns < b->start_ns))
            least = i;
    }
    remove_at(followed, least);
    return true;
}

struct wait *followed_find(const struct followed *followed, pid_t tid)
{
    vec_each (wait, &followed->list)
        if ((*wait)->tid == tid)
            return *wait;
    return NULL;
}

void followed_remove(struct followed *followed, pid_t tid)
{
    for (size_t i = followed->list.count; i--;)
        if (followed->list.items[i]->tid == tid)
            remove_at(followed, i);
}

static void pass_urgency_on(struct followed *followed, const struct wait *wait,
                            struct pid_list *missing)
{
    for (size_t hops = 0; wait->urgency && wait->blocker.tid && hops < MAX_HOPS; hops++) {
        struct wait *next = followed_find(followed, wait->blocker.tid);
        if (!next && !pid_list_has(missing, wait->blocker.tid))
            vec_push(missing, wait->blocker.tid);
        if (!next || next->urgency >= wait->urgency)
            return;
        next->urgency = wait->urgency;
        wait = next;
    }
}

void followed_rank(struct followed *followed, const struct triggers *triggers, uint64_t now_ns,
                   struct pid_list *missing)
{
    followed->foremost = NULL;
    vec_each (item, &followed->list) {
        struct wait *wait = *item;
        const struct wait *best = followed->foremost;
        wait->urgency = span_urgency(triggers, wait->tid);
        if (wait->urgency && now_ns - wait->start_ns >= SHORTEST_URGENT_NS &&
            (!best || wait->urgency > best->urgency ||
             (wait->urgency == best->urgency && wait->start_ns < best->start_ns)))
            followed->foremost = wait;
    }
    vec_each (wait, &followed->list)
        pass_urgency_on(followed, *wait, missing);
    followed->has_open_end = false;
    vec_each (wait, &followed->list)
        followed->has_open_end |= (*wait)->urgency && !blocker_is_sure((*wait)->blocker);
}

static struct event event_now(const struct survey *survey, const struct task *task,
                              enum event_type type)
{
    return task_event(task, type, clock_now_ns(survey->clock));
}

static void hold_waker(const struct survey *survey, const struct task *task,
                       const struct wait *wait, struct waker waker, struct held_events *held)
{
    struct event event = event_now(survey, task, EVENT_BLOCKER);
    event.wake.waker = waker;
    held_add(held, &event, wait->serial);
}

static void hold_blocker(const struct survey *survey, const struct task *task,
                         const struct wait *wait, const struct blocker *blocker,
                         struct held_events *held)
{
    const struct task *thread = tasks_find(survey->tasks, blocker->tid);
    const struct process *process = tasks_find_process(survey->tasks, blocker->pid);
    struct procfs_task stranger;
    const char *name = thread                                               ? thread->name
                       : process && !blocker->tid                           ? process->name
                       : procfs_task(blocker->pid, blocker->tid, &stranger) ? stranger.name
                                                                            : NULL;
    if (name)
        hold_waker(survey, task, wait,
                   (struct waker){name, blocker->tid, blocker->pid, blocker->evidence}, held);
}

/* Returns false if it is not finished. */
static bool search(struct followed *followed, struct survey *survey, const struct task *task,
                   struct wait *wait, struct held_events *held)
{
    bool is_unaccepted = wait->waited_on == WAITED_ON_SOCKET &&
                         !wait->descriptors.items->peer_inode && wait->urgency && wait->looked_ns;
    if (wait->needs_search || is_unaccepted) {
        wait_find_object(survey, task, NULL, true, wait);
        struct event event = event_now(survey, task, EVENT_WAIT_OBJECT);
        event.object = wait_object_of(wait);
        held_add(held, &event, wait->serial);
    }
    if (wait->waited_on == WAITED_ON_CHILD)
        wait->blocker = awaited_child(survey, wait);
    return !wait_may_have_peer(wait) ||
           find_peer(survey, &followed->sightings, wait, &wait->blocker);
}

/* An owner is cheap to read, and changes often. */
static uint64_t interval_ns(const struct wait *wait, uint64_t age_ns)
{
    bool is_close = wait->urgency &&
                    (wait->waited_on == WAITED_ON_FUTEX || wait->waited_on == WAITED_ON_FILE_LOCK);
    uint64_t growing_ns = is_close                                   ? age_ns / 16
                          : wait->blocker.evidence == EVIDENCE_OWNER ? age_ns / 4
                                                                     : age_ns;
    return wait->blocker.pid ? MIN(growing_ns, LONGEST_INTERVAL_NS) : growing_ns;
}

/* A trigger's chain may end at any set that has been waited on for a good part of its time. */
static bool is_client_due(const struct followed *followed, const struct wait *wait, uint64_t now_ns)
{
    const struct wait *foremost = followed->foremost;
    const struct client *client = &wait->client;
    if (!foremost || wait->waited_on != WAITED_ON_POLL || wait->descriptors.count < 2 ||
        client->is_ruled_out || !(wait->urgency || followed->has_open_end))
        return false;
    uint64_t trigger_ns = minus(now_ns, foremost->start_ns);
    return (foremost->urgency == URGENCY_FIRED || trigger_ns >= SHORTEST_WITH_CLIENTS_NS) &&
           minus(now_ns, wait->start_ns) >= trigger_ns / 4 &&
           (now_ns >= client->next_look_ns || foremost->urgency > client->looked_urgency);
}

/* The newest come first: of a server's many idle connections, those are the likeliest to matter. */
static void look_for_clients(struct followed *followed, struct survey *survey,
                             struct budget *budget, struct held_events *held)
{
    enum urgency urgency = followed_urgency(followed);
    for (size_t i = followed->list.count, looks = 0; i-- && looks < CLIENTS_PER_LOOK;) {
        struct wait *wait = followed->list.items[i];
        struct client *client = &wait->client;
        if (!is_client_due(followed, wait, survey->now_ns))
            continue;
        const struct task *task = tasks_find(survey->tasks, wait->tid);
        if (!task || !budget_allows(budget, URGENCY_IN_SPAN))
            continue;
        uint64_t before_ns = own_cpu_ns();
        bool is_done = find_client(survey, &followed->sightings, wait, urgency);
        budget_spend(budget, URGENCY_IN_SPAN, own_cpu_ns() - before_ns);
        if (client->blocker.pid)
            hold_blocker(survey, task, wait, &client->blocker, held);
        else if (client->name[0])
            hold_waker(survey, task, wait, (struct waker){client->name, .evidence = EVIDENCE_PEER},
                       held);
        if (!is_done)
            return;
        client->looked_urgency = urgency;
        client->next_look_ns = survey->now_ns + LONGEST_INTERVAL_NS;
        looks++;
    }
}

static void look_for_blockers(struct followed *followed, struct survey *survey,
                              struct budget *budget, struct held_events *held)
{
    uint64_t now_ns = survey->now_ns;
    vec_each (item, &followed->list) {
        struct wait *wait = *item;
        const struct task *task = tasks_find(survey->tasks, wait->tid);
        enum urgency urgency = MAX(wait->urgency, MIN(followed_urgency(followed), URGENCY_IN_SPAN));
        uint64_t age_ns = minus(now_ns, wait->start_ns);
        if (!task || (now_ns < wait->next_look_ns && wait->urgency <= wait->looked_urgency))
            continue;
        if (wait->waited_on == WAITED_ON_FUTEX) {
            if (futex_may_have_owner(wait))
                wait->blocker = futex_owner(survey, wait);
        } else if (wait->needs_search || wait->waited_on == WAITED_ON_CHILD ||
                   wait->waited_on == WAITED_ON_SOCKET || wait_may_have_peer(wait)) {
            if (age_ns < (urgency ? SHORTEST_URGENT_NS : SHORTEST_IDLE_NS) ||
                !budget_allows(budget, urgency))
                continue;
            uint64_t before_ns = own_cpu_ns();
            bool is_done = search(followed, survey, task, wait, held);
            budget_spend(budget, urgency, own_cpu_ns() - before_ns);
            if (!is_done)
                return;
        }
        if (wait->blocker.pid)
            hold_blocker(survey, task, wait, &wait->blocker, held);
        wait->looked_ns = now_ns;
        wait->looked_urgency = wait->urgency;
        wait->next_look_ns = now_ns + interval_ns(wait, age_ns);
    }
}

void followed_look(struct followed *followed, struct survey *survey, struct budget *budget,
                   struct held_events *held)
{
    look_for_blockers(followed, survey, budget, held);
    look_for_clients(followed, survey, budget, held);
}

void followed_free(struct followed *followed)
{
    vec_each (wait, &followed->list)
        wait_free(*wait);
    vec_free(&followed->list);
    sightings_free(&followed->sightings);
}
