#include "source/frames/swaps.h"

#include "source/frames/event_waits.h"
#include "source/frames/render_waits.h"
#include "source/inprocess/frames.h"

/* The second is the Vulkan layer's name too. */
#define OPENGL_SERIES "swap"
#define VULKAN_SERIES "present"

/* Apart from the serials of programs' segments. */
#define FIRST_SERIAL (UINT64_C(1) << 47)

/* An animation waits in its event loop too, but for no longer than one refresh at 60 Hz. */
#define LONGEST_PACING_NS (17 * MILLISECOND)

/* A wait on a condition variable is judged by how it ends, but before its frame counts as hung. */
#define LONGEST_UNJUDGED_NS (FRAME_HANG_NS * 3 / 4)

extern const struct source_type vulkan_source_type;

/* What the thread that swapped last has done since. */
struct since_swap {
    pid_t tid; /* 0 if no frame is being measured. */
    const char *series;
    uint64_t swap_ns, idle_ns; /* The second is the sum of its past waits for events. */
    uint64_t blocked_ns;       /* When its present wait began, or 0. */
    bool is_idle;              /* That wait is for events. */
    bool has_paused;
};

/* A program that has a swap function. */
struct swapper {
    struct frames frames;
    struct swap_functions functions;
    struct since_swap since;
    struct render_waits render_waits;
    uint64_t missed_until_ns; /* In any of its threads. */
    bool has_several_threads; /* That swap. */
    bool is_stale;            /* Its mappings have changed since `functions` was listed. */
};

struct swaps {
    const struct source_config *config;
    const struct source_host *host;
    struct swap_finder finder;
    struct map swappers;         /* By pid. */
    VEC(struct swapper *) ended; /* Since the last tick. */
    uint64_t serial;
};

struct swaps *swaps_new(const struct source_config *config, const struct source_host *host)
{
    if (trigger_list_find(&config->triggers, SUBJECT_FRAME) < 0)
        return NULL;
    struct swaps *swaps = must_calloc(1, sizeof *swaps);
    *swaps = (struct swaps){.config = config,
                            .host = host,
                            .finder.skips_vulkan = source_options(config, &vulkan_source_type),
                            .serial = FIRST_SERIAL};
    return swaps;
}

static void free_swapper(struct swapper *swapper)
{
    frames_free(&swapper->frames);
    render_waits_free(&swapper->render_waits);
    free(swapper);
}

void swaps_free(struct swaps *swaps)
{
    if (!swaps)
        return;
    map_each (entry, &swaps->swappers)
        free_swapper(entry->pointer);
    vec_each (swapper, &swaps->ended)
        free_swapper(*swapper);
    map_free(&swaps->swappers);
    vec_free(&swaps->ended);
    swap_finder_free(&swaps->finder);
    free(swaps);
}

static struct swapper *swapper_of(struct swaps *swaps, const struct process *process)
{
    struct swapper *swapper = map_object(&swaps->swappers, (uint32_t)process->pid, sizeof *swapper);
    if (!swapper->frames.serial)
        *swapper = (struct swapper){.frames = {.config = swaps->config,
                                               .host = swaps->host,
                                               .pid = process->pid,
                                               .serial = ++swaps->serial},
                                    .is_stale = true};
    return swapper;
}

size_t swaps_find(struct swaps *swaps, const struct process *process, const struct mapping *mapping,
                  uint64_t addresses[MAX_SWAP_FUNCTIONS])
{
    if (!swaps || !swap_finder_notice(&swaps->finder, mapping->module))
        return 0;
    swapper_of(swaps, process)->is_stale = true;
    struct swap_functions all = swap_finder_list(&swaps->finder, process);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].address >= mapping->start && all.items[i].address < mapping->end)
            addresses[count++] = all.items[i].address;
    return count;
}

static void count_from(struct swapper *swapper, uint64_t time_ns)
{
    struct since_swap *since = &swapper->since;
    if (time_ns <= since->swap_ns)
        return;
    frames_resume(&swapper->frames, since->series, since->tid, time_ns);
    since->swap_ns = time_ns;
    since->idle_ns = 0;
    since->has_paused = false;
}

/* A breakpoint stays when the list changes. So the loader's may be hit beside the driver's, and
 * either beside the layer. Only what is on the list counts. */
void swaps_hit(struct swaps *swaps, const struct task *task, uint64_t address, uint64_t time_ns)
{
    if (!swaps)
        return;
    struct swapper *swapper = swapper_of(swaps, task->process);
    if (swapper->is_stale)
        swapper->functions = swap_finder_list(&swaps->finder, task->process);
    swapper->is_stale = false;
    for (size_t i = 0; i < swapper->functions.count; i++) {
        const struct swap_function *function = &swapper->functions.items[i];
        if (function->address != address)
            continue;
        const char *series = function->is_vulkan ? VULKAN_SERIES : OPENGL_SERIES;
        swapper->has_several_threads |= swapper->since.tid && swapper->since.tid != task->tid;
        if (swapper->has_several_threads)
            count_from(swapper, swapper->missed_until_ns);
        frames_add(&swapper->frames, series, task->tid, time_ns, false);
        swapper->since =
            (struct since_swap){.tid = task->tid, .series = series, .swap_ns = time_ns};
    }
}

/* If the thread's present wait is part of a pause, this drops the open frame. If the wait is over,
 * it also begins the next. */
static void check_pause(struct swapper *swapper, uint64_t now_ns, bool is_over)
{
    struct since_swap *since = &swapper->since;
    uint64_t idle_ns = 0, until_ns = now_ns;
    if (since->is_idle)
        idle_ns = minus(now_ns, since->blocked_ns);
    else if (is_over || minus(now_ns, since->swap_ns) >= LONGEST_UNJUDGED_NS)
        idle_ns = render_waits_idle_ns(&swapper->render_waits, now_ns, &until_ns);
    if (!idle_ns)
        return;
    since->has_paused |=
        since->idle_ns + idle_ns > MAX(LONGEST_PACING_NS, minus(now_ns, since->swap_ns) / 2);
    since->idle_ns += is_over ? idle_ns : 0;
    if (since->has_paused)
        frames_stop(&swapper->frames, since->blocked_ns);
    if (since->has_paused && is_over)
        frames_add(&swapper->frames, since->series, since->tid, until_ns, false);
}

void swaps_observe(struct swaps *swaps, const struct event *event)
{
    struct swapper *swapper = swaps ? map_pointer(&swaps->swappers, (uint32_t)event->pid) : NULL;
    if (!swapper)
        return;
    struct since_swap *since = &swapper->since;
    if (since->tid == event->tid && event->type == EVENT_STATE) {
        check_pause(swapper, event->time_ns, true);
        since->blocked_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
        since->is_idle = false;
    }
    if (since->tid == event->tid && since->blocked_ns && event->type != EVENT_SAMPLE &&
        event_has_own_stack(event))
        since->is_idle = stack_waits_for_events(event->raw_stack);
    render_waits_observe(&swapper->render_waits, since->tid, event);
}

/* While only one thread has ever swapped, the others are taken not to. */
void swaps_miss(struct swaps *swaps, pid_t pid, pid_t tid, uint64_t until_ns)
{
    struct swapper *swapper = swaps ? map_pointer(&swaps->swappers, (uint32_t)pid) : NULL;
    if (!swapper)
        return;
    swapper->missed_until_ns = MAX(swapper->missed_until_ns, until_ns);
    if (tid == swapper->since.tid || swapper->has_several_threads)
        count_from(swapper, until_ns);
}

void swaps_follow(struct swaps *swaps, const struct task_change *change)
{
    const struct process *process = change->task->process;
    struct swapper *swapper = swaps ? map_pointer(&swaps->swappers, (uint32_t)process->pid) : NULL;
    if (!swapper)
        return;
    swapper->is_stale |= change->kind == TASK_MAPPED;
    if (change->kind == TASK_EXEC || (change->kind == TASK_ENDED && process->thread_count == 1)) {
        frames_stop(&swapper->frames, change->time_ns);
        map_remove(&swaps->swappers, (uint32_t)process->pid);
        vec_push(&swaps->ended, swapper);
    }
}

static void settle(struct swaps *swaps, uint64_t now_ns, bool is_flush)
{
    struct ring_drain drain = {.now_ns = now_ns, .settled_ns = now_ns, .is_flush = is_flush};
    map_each (entry, &swaps->swappers) {
        struct swapper *swapper = entry->pointer;
        check_pause(swapper, now_ns, false);
        frames_settle(&swapper->frames, &drain, false);
    }
    vec_each (swapper, &swaps->ended) {
        frames_settle(&(*swapper)->frames, &drain, true);
        free_swapper(*swapper);
    }
    swaps->ended.count = 0;
}

bool swaps_tick(struct swaps *swaps, uint64_t now_ns)
{
    if (!swaps)
        return false;
    settle(swaps, now_ns, false);
    return swap_finder_poll(&swaps->finder, now_ns);
}

void swaps_flush(struct swaps *swaps, uint64_t now_ns)
{
    if (swaps)
        settle(swaps, now_ns, true);
}
