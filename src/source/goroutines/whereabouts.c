#include "source/goroutines/whereabouts.h"

#include "base/units.h"

#define MOST_STINTS 4096

/* The longest gap that is given to a neighbour, besides a sixteenth of the stint before it. */
#define LONGEST_GUESS_NS (25 * MILLISECOND)

static void drop_oldest(struct whereabouts *where, size_t count)
{
    vec_first (stint, &where->stints, count) {
        for (uint32_t i = 0; i < stint->stack.depth; i++)
            module_release(stint->stack.frames[i].module);
        free((void *)stint->stack.frames);
    }
    vec_remove(&where->stints, 0, count);
    where->dropped_count += count;
}

static void push(struct whereabouts *where, struct sighting sighting, uint64_t start_ns)
{
    if (where->stints.count == MOST_STINTS)
        drop_oldest(where, MOST_STINTS / 2);
    struct raw_stack stack = sighting.stack ? *sighting.stack : (struct raw_stack){0};
    struct frame *frames = stack.depth ? must_calloc(stack.depth, sizeof *frames) : NULL;
    for (uint32_t i = 0; i < stack.depth; i++)
        frames[i] =
            (struct frame){module_retain(stack.frames[i].module), stack.frames[i].address, 0};
    stack.frames = frames;
    vec_push(&where->stints, (struct kept_stint){start_ns, sighting.state, sighting.tid, stack});
}

static bool is_same_stack(const struct raw_stack *a, const struct raw_stack *b)
{
    for (uint32_t i = 0; i < a->depth && a->depth == b->depth; i++)
        if (a->frames[i].module != b->frames[i].module ||
            a->frames[i].address != b->frames[i].address)
            return false;
    return a->depth == b->depth;
}

static void move(struct whereabouts *where, struct sighting sighting, uint64_t margin_ns)
{
    const struct kept_stint *last = vec_last(&where->stints);
    bool was_on_thread = last->state == THREAD_RUNNING;
    bool is_on_thread = sighting.state == THREAD_RUNNING;
    uint64_t to_ns = MAX(sighting.since_ns, where->seen_ns), from_ns = where->seen_ns;
    if (was_on_thread)
        from_ns = MAX(from_ns, MIN(MIN(from_ns + margin_ns, where->left_ns ?: UINT64_MAX), to_ns));
    bool is_long = to_ns - from_ns > LONGEST_GUESS_NS + (from_ns - last->start_ns) / 16;
    bool is_same = last->state == sighting.state && last->tid == sighting.tid;
    if (is_same && (is_on_thread ? !where->left_ns
                                 : !is_long && (!sighting.stack ||
                                                is_same_stack(&last->stack, sighting.stack))))
        return;
    if (is_long || (was_on_thread && is_on_thread)) {
        if (to_ns > from_ns)
            push(where, (struct sighting){0}, from_ns);
        push(where, sighting, to_ns);
    } else {
        push(where, sighting,
             is_on_thread    ? to_ns
             : was_on_thread ? from_ns
                             : (from_ns + to_ns) / 2);
    }
}

void whereabouts_add(struct whereabouts *where, struct sighting sighting, uint64_t margin_ns)
{
    if (where->stints.count)
        move(where, sighting, margin_ns);
    else
        push(where, sighting, sighting.since_ns);
    where->seen_ns = MAX(where->seen_ns, sighting.time_ns);
    where->left_ns = 0;
}

void whereabouts_clear(struct whereabouts *where)
{
    drop_oldest(where, where->stints.count);
    vec_free(&where->stints);
    *where = (struct whereabouts){0};
}

/* None is dated before the trigger's own event, so that the two are stored together. */
void whereabouts_send(const struct whereabouts *where, const struct span *span, struct sink sink,
                      uint64_t *sent_count)
{
    uint64_t fired_ns = span->start_ns + span->limit_ns;
    for (size_t i = minus(*sent_count, where->dropped_count); i < where->stints.count; i++) {
        const struct kept_stint *stint = &where->stints.items[i];
        if (i + 1 < where->stints.count && stint[1].start_ns <= span->start_ns)
            continue;
        uint64_t time_ns = MAX(stint->start_ns, fired_ns);
        sink_send(sink, &(struct event){.type = EVENT_STINT,
                                        .pid = span->pid,
                                        .tid = stint->tid ?: span->tid,
                                        .time_ns = time_ns,
                                        .raw_stack = stint->stack.depth ? &stint->stack : NULL,
                                        .stint = {span->trigger, span->goroutine,
                                                  time_ns - stint->start_ns, stint->state}});
    }
    *sent_count = where->dropped_count + where->stints.count;
}
