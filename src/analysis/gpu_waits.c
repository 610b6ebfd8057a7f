#include "analysis/gpu_waits.h"

#include "base/units.h"

enum activity { GPU_BUSY, THREAD_WAITS, THREAD_AT_DISPLAY, ACTIVITY_END };

struct gpu_wait_edge {
    uint64_t time_ns;
    enum activity activity;
    int change;
};

/* Some drivers spin in these, so the thread's state alone would not show the wait. */
static const struct {
    const char *zone;
    enum activity activity;
} waiting_zones[] = {
    {"vkWaitForFences", THREAD_WAITS},
    {"vkWaitSemaphores", THREAD_WAITS},
    {"vkQueueWaitIdle", THREAD_WAITS},
    {"vkDeviceWaitIdle", THREAD_WAITS},
    {"vkAcquireNextImageKHR", THREAD_AT_DISPLAY},
    {"vkQueuePresentKHR", THREAD_AT_DISPLAY},
};

static enum activity activity_of(const struct event *event, pid_t pid, uint32_t thread)
{
    bool is_slice = event->type == EVENT_SLICE;
    if (is_slice && event->slice.kind == SLICE_GPU)
        return event->pid == pid && event->slice.depth == 0 ? GPU_BUSY : ACTIVITY_END;
    if (event->thread != thread)
        return ACTIVITY_END;
    if (event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED)
        return THREAD_WAITS;
    for (size_t i = 0; is_slice && event->slice.kind == SLICE_ZONE && i < COUNT_OF(waiting_zones);
         i++)
        if (strcmp(event->slice.name, waiting_zones[i].zone) == 0)
            return waiting_zones[i].activity;
    return ACTIVITY_END;
}

void gpu_waits_add(struct gpu_waits *waits, const struct event *event, pid_t pid, uint32_t thread)
{
    enum activity activity = activity_of(event, pid, thread);
    if (activity == ACTIVITY_END)
        return;
    vec_push(&waits->edges, (struct gpu_wait_edge){event->time_ns, activity, 1});
    vec_push(&waits->edges, (struct gpu_wait_edge){event->time_ns + event->dur_ns, activity, -1});
}

void gpu_waits_free(struct gpu_waits *waits)
{
    vec_free(&waits->edges);
}

static int by_time(const void *left, const void *right)
{
    const struct gpu_wait_edge *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns);
}

struct gpu_verdict gpu_verdict(const struct gpu_waits *waits, uint64_t length_ns)
{
    struct gpu_waits sorted = {0};
    vec_each (edge, &waits->edges)
        vec_push(&sorted.edges, *edge);
    vec_sort(&sorted.edges, by_time);
    struct gpu_verdict verdict = {0};
    int open[ACTIVITY_END] = {0};
    uint64_t previous_ns = 0;
    vec_each (edge, &sorted.edges) {
        uint64_t step_ns = edge->time_ns - previous_ns;
        if (open[GPU_BUSY] > 0) {
            verdict.gpu_busy_ns += step_ns;
            verdict.gpu_wait_ns += open[THREAD_WAITS] || open[THREAD_AT_DISPLAY] ? step_ns : 0;
        } else if (open[THREAD_AT_DISPLAY] > 0) {
            verdict.display_wait_ns += step_ns;
        }
        open[edge->activity] += edge->change;
        previous_ns = edge->time_ns;
    }
    gpu_waits_free(&sorted);
    verdict.cpu_ns = minus(length_ns, verdict.gpu_wait_ns + verdict.display_wait_ns);
    verdict.waited_on = verdict.gpu_wait_ns >= MAX(verdict.cpu_ns, verdict.display_wait_ns) ? "gpu"
                        : verdict.display_wait_ns > verdict.cpu_ns ? "display"
                                                                   : "cpu";
    return verdict;
}
