/* Whether a thread was held up by the GPU, by the display, or by neither. All zeros is an empty
 * one. */
#pragma once

#include "base/vec.h"
#include "event/event.h"

struct gpu_waits {
    VEC(struct gpu_wait_edge) edges;
};

/* For the intervals of a timeline of the stretch in question. `thread` is in process `pid`. */
void gpu_waits_add(struct gpu_waits *waits, const struct event *event, pid_t pid, uint32_t thread);
void gpu_waits_free(struct gpu_waits *waits);

struct gpu_verdict {
    uint64_t gpu_busy_ns;     /* Any of the process's queues had work running. */
    uint64_t gpu_wait_ns;     /* The thread was blocked or in a call that waits, meanwhile. */
    uint64_t display_wait_ns; /* It was acquiring or presenting an image, with the GPU idle. */
    uint64_t cpu_ns;          /* The rest. */
    const char *waited_on;    /* The largest of those three: "gpu", "display" or "cpu". */
};

struct gpu_verdict gpu_verdict(const struct gpu_waits *waits, uint64_t length_ns);
