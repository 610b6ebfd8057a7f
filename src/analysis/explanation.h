/* What a trigger's thread was doing while the trigger's cause lasted. */
#pragma once

#include "analysis/gpu_waits.h"
#include "analysis/summary.h"

struct explanation {
    struct event trigger; /* Or a slow frame, in the shape of one. */
    uint32_t frame_track; /* Of such a frame. */
    struct catalog *catalog;
    uint64_t state_ns[THREAD_STATE_END];

    /* Its stacks begin at the trigger's function, if there is one, and a wait's ends in
     * "[blocked]". */
    struct summary summary;
    struct gpu_waits gpu_waits;
};

/* For a timeline of the trigger's span. */
struct sink explanation_sink(struct explanation *explanation);
void explanation_free(struct explanation *explanation);
