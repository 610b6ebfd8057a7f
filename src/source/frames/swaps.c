#include "source/frames/swaps.h"

#include "source/frames/event_waits.h"
#include "source/inprocess/frames.h"

/* The second is the Vulkan layer's name too. */
#define OPENGL_SERIES "swap"
#define VULKAN_SERIES "present"

/* Apart from the serials of programs' segments. */
#define FIRST_SERIAL (UINT64_C(1) << 47)

/* An animation waits in its event loop too, but for no longer than one refresh at 60 Hz. */
#define LONGEST_PACING_NS (17 * MILLISECOND)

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

/* A program that has hit a breakpoint. */
struct swapper {
    struct frames frames;
    struct swap_functions functions;
    struct since_swap since;
    bool is_stale; /* Its mappings have changed since `functions` was listed. */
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

size_t swaps_find(struct swaps *swaps, const struct process *process, const struct mapping *mapping,
                  uint64_t addresses[MAX_SWAP_FUNCTIONS])
{
    if (!swaps || !swap_finder_notice(&swaps->finder, mapping->module))
        return 0;
    struct swapper *swapper = map_pointer(&swaps->swappers, (uint32_t)process->pid);
    if (swapper)
        swapper->is_stale = true;
    struct swap_functions all = swap_finder_list(&swaps->finder, process);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].address >= mapping->start && all.items[i].address < mapping->end)
            addresses[count++] = all.items[i].address;
    return count;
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
    if (swapper->is_stale)
        swapper->functions = swap_finder_list(&swaps->finder, process);
    swapper->is_stale = false;
    return swapper;
}

/* A breakpoint stays when the list changes. So the loader's may be hit beside the driver's, and
 * either beside the layer. Only what is on the list counts. */
void swaps_hit(struct swaps *swaps, const struct task *task, uint64_t address, uint64_t time_ns)
{
    if (!swaps)
        return;
    struct swapper *swapper = swapper_of(swaps, task->process);
    for (size_t i = 0; i < swapper->functions.count; i++) {
        const struct swap_function *function = &swapper->functions.items[i];
        if (function->address != address)
            continue;
        const char *series = function->is_vulkan ? VULKAN_SERIES : OPENGL_SERIES;
        frames_add(&swapper->frames, series, task->tid, time_ns, false);
        swapper->since =
            (struct since_swap){.tid = task->tid, .series = series, .swap_ns = time_ns};
    }
}

/* Returns whether the thread's present wait is part of a pause, and if so drops the open frame. */
static bool check_pause(struct swapper *swapper, uint64_t now_ns)
{
    struct since_swap *since = &swapper->since;
    if (!since->is_idle)
        return false;
    uint64_t idle_ns = since->idle_ns + minus(now_ns, since->blocked_ns);
    since->has_paused |= idle_ns > MAX(LONGEST_PACING_NS, minus(now_ns, since->swap_ns) / 2);
    if (since->has_paused)
        frames_stop(&swapper->frames, since->blocked_ns);
    return since->has_paused;
}

void swaps_observe(struct swaps *swaps, const struct event *event)
{
    struct swapper *swapper = swaps ? map_pointer(&swaps->swappers, (uint32_t)event->pid) : NULL;
    if (!swapper || swapper->since.tid != event->tid)
        return;
    struct since_swap *since = &swapper->since;
    if (event->type == EVENT_STATE) {
        if (check_pause(swapper, event->time_ns))
            frames_add(&swapper->frames, since->series, event->tid, event->time_ns, false);
        since->idle_ns += since->is_idle ? minus(event->time_ns, since->blocked_ns) : 0;
        since->blocked_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
        since->is_idle = false;
    }
    if (since->blocked_ns && event->type != EVENT_SAMPLE && event_has_own_stack(event))
        since->is_idle = stack_waits_for_events(event->raw_stack);
}

void swaps_interrupt(struct swaps *swaps, uint64_t time_ns)
{
    if (!swaps)
        return;
    map_each (entry, &swaps->swappers) {
        struct swapper *swapper = entry->pointer;
        frames_stop(&swapper->frames, time_ns);
        swapper->since = (struct since_swap){0};
    }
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
        check_pause(swapper, now_ns);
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
