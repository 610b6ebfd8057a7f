#include "report/diff/idle.h"

struct thread_place {
    uint32_t thread, stack;
    uint64_t blocked_ns, loop_ns, resting_ns;
};

struct thread_time {
    uint64_t life_ns, resting_ns;
    uint32_t loop_depth; /* Of its outermost event loop, or 0. */
};

static bool is_loop(const struct wait_object *object)
{
    return object->waited_on == WAITED_ON_POLL ||
           (object->syscall && strncmp(object->syscall, "epoll", 5) == 0);
}

/* How a pool's worker, a background thread or a supervisor waits between jobs. */
static bool is_resting(const struct event_state *wait)
{
    enum waited_on on = wait->object.waited_on;
    return (on == WAITED_ON_FUTEX && wait->waker.evidence != EVIDENCE_OWNER) ||
           on == WAITED_ON_SIGNAL || on == WAITED_ON_CHILD || on == WAITED_ON_EVENTFD ||
           (wait->object.syscall && strncmp(wait->object.syscall, "accept", 6) == 0);
}

static void add(void *context, const struct event *event)
{
    struct idle_places *idle = context;
    if (event->type != EVENT_STATE)
        return;
    struct thread_time *thread = vec_at(&idle->threads, event->thread);
    uint32_t stack = catalog_user_stack(idle->catalog, event->stack);
    bool is_blocked = event->state.state == THREAD_BLOCKED;
    /* Nothing is known of a wait with no stack, and waiting for a CPU is not the thread's doing. */
    if (event->state.state == THREAD_RUNNING || (is_blocked && stack))
        thread->life_ns += event->dur_ns;
    if (!is_blocked || !stack)
        return;
    struct thread_place *place = table_at(&idle->places, map_pair(event->thread, stack));
    place->thread = event->thread;
    place->stack = stack;
    place->blocked_ns += event->dur_ns;
    const struct stack_node *node = &idle->catalog->stacks.items[stack];
    if (is_loop(&event->state.object)) {
        place->loop_ns += event->dur_ns;
        if (node->complete)
            thread->loop_depth = MIN(thread->loop_depth ?: UINT32_MAX, node->depth);
    } else if (is_resting(&event->state)) {
        place->resting_ns += event->dur_ns;
        thread->resting_ns += event->dur_ns;
    }
}

struct timeline *idle_places_timeline(struct idle_places *idle, const struct input *input)
{
    idle->catalog = input->catalog;
    return timeline_new(input, RANGE_ALL, TIMELINE_AS_FINISHED, (struct sink){add, idle});
}

void idle_places_free(struct idle_places *idle)
{
    table_free(&idle->places);
    vec_free(&idle->threads);
}

static bool have_same_names(const struct catalog *one, uint32_t a, const struct catalog *other,
                            uint32_t b)
{
    for (; a && b; a = one->stacks.items[a].parent, b = other->stacks.items[b].parent)
        if (strcmp(stack_function(one, a)->name, stack_function(other, b)->name) != 0)
            return false;
    return a == b;
}

/* A handler may wait in an event loop of its own, as for a database's lock. That one is deeper. */
static uint64_t idle_ns_at(const struct idle_places *idle, const struct thread_place *place)
{
    const struct thread_time *thread = &idle->threads.items[place->thread];
    bool is_outermost = idle->catalog->stacks.items[place->stack].depth == thread->loop_depth;
    bool mostly_rests = thread->resting_ns >= thread->life_ns - thread->life_ns / 10;
    return (is_outermost ? place->loop_ns : 0) + (mostly_rests ? place->resting_ns : 0);
}

bool idle_places_have(const struct idle_places *idle, const struct catalog *catalog, uint32_t stack)
{
    uint64_t blocked_ns = 0, idle_ns = 0;
    vec_each (place, &idle->places) {
        if (have_same_names(idle->catalog, place->stack, catalog, stack)) {
            blocked_ns += place->blocked_ns;
            idle_ns += idle_ns_at(idle, place);
        }
    }
    return idle_ns > blocked_ns / 2;
}
