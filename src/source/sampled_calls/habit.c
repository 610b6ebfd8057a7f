#include "source/sampled_calls/habit.h"

#include "base/units.h"

uint64_t hash_frames(const struct frame *frames, size_t count)
{
    uint64_t hash = 1;
    for (const struct frame *frame = frames; frame < frames + count; frame++)
        hash = (hash ^ hash >> 29 ^ (uintptr_t)frame->module << 16 ^ frame->address) *
               0x9e3779b97f4a7c15u;
    return hash;
}

uint64_t hash_root(const struct raw_stack *stack)
{
    return stack->complete ? hash_frames(stack->frames + stack->depth - 1, 1) : 1;
}

void habit_add_sleep(struct habit *habit, const struct raw_stack *stack)
{
    uint64_t hash = hash_frames(stack->frames, stack->depth);
    habit->is_idle = false;
    for (size_t i = 0; i < REMEMBERED_SLEEPS; i++)
        habit->is_idle |= habit->sleeps[i] == hash;
    if (habit->is_idle)
        habit->root = hash_root(stack);
    habit->sleeps[habit->sleep_count++ % REMEMBERED_SLEEPS] = hash;
}

void habit_change_state(struct habit *habit, const struct event *event)
{
    if (habit->sleeps_outside && habit->is_idle)
        habit->idle_ns += minus(event->time_ns, habit->outside_until_ns);
    if (habit->sleeps_outside)
        habit->outside_until_ns = event->time_ns;
    habit->sleeps_outside = false;
    if (habit->preempted_at_ns)
        habit->preempted_ns += minus(event->time_ns, habit->preempted_at_ns);
    habit->preempted_at_ns = event->state.state == THREAD_PREEMPTED ? event->time_ns : 0;
}
