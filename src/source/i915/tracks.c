#include "source/i915/tracks.h"

#include <math.h>

#include "base/units.h"

/* About as many as the default window has at the default period. */
#define POINTS_PER_TRACK 50000
#define MAX_PENDING 4096
#define GROUP "Intel GPU"

#define REPORT_LOST "times that the GPU failed to write OA reports"
#define BUFFER_LOST "stretches of OA reports that were not read in time; use a longer period"

/* A counter's value is known at the end of a step, and belongs at its start. So whatever else
 * happens in the step is queued until then. */
struct pending_event {
    enum event_type type;
    uint64_t time_ns;
    uint32_t context;
    bool is_open;
    const char *loss;
};

struct counter_track {
    const struct oa_output *output;
    uint32_t track;
};

struct oa_tracks {
    struct catalog *catalog;
    struct oa_program *program;
    VEC(struct counter_track) counters;
    uint32_t context_track;

    struct oa_walk walk;
    const struct clock_map *clock;
    uint64_t step_ticks;
    bool is_last, is_exhausted, has_interval;

    uint32_t context, end_ticks; /* Where the latest interval left off. */
    uint64_t end_ns;
    bool is_joined; /* Nothing has been lost since then. */

    uint64_t start_ns, ticks; /* Of the step being sent. */
    VEC(struct pending_event) pending;
    size_t next_counter, next_pending;
    struct arg arg;
};

uint64_t oa_tracks_step_ns(uint64_t length_ns)
{
    return length_ns / POINTS_PER_TRACK;
}

static char *unit_of(const struct oa_output *output)
{
    static const char *const spellings[][2] = {
        {"percent", "%"}, {"hz", "Hz"}, {"mhz", "MHz"}, {"gbps", "GB/s"}, {"number", ""}};
    const char *unit = output->counter->units;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strcmp(unit, spellings[i][0]) == 0)
            unit = spellings[i][1];
    return must_format("%s%s", unit, output->is_amount ? "/s" : "");
}

/* What tells most comes first: how busy the GPU was, then other shares, then amounts. */
static size_t rank_of(const struct oa_output *output)
{
    static const char *const headlines[] = {
        "GpuBusy",  "AvgGpuCoreFrequency", "EuActive",          "XveActive",         "EuStall",
        "XveStall", "SamplersBusy",        "GtiReadThroughput", "GtiWriteThroughput"};
    for (size_t i = 0; i < COUNT_OF(headlines); i++)
        if (strcmp(output->counter->symbol, headlines[i]) == 0)
            return i;
    return COUNT_OF(headlines) + output->is_amount;
}

static int by_rank(const void *a, const void *b)
{
    const struct oa_output *first = ((const struct counter_track *)a)->output;
    const struct oa_output *second = ((const struct counter_track *)b)->output;
    return ORDER(rank_of(first), rank_of(second)) ?: ORDER(first, second);
}

struct oa_tracks *oa_tracks_new(struct catalog *catalog, const struct oa_device *device,
                                struct oa_program *program)
{
    struct oa_tracks *tracks = must_calloc(1, sizeof *tracks);
    *tracks = (struct oa_tracks){
        .catalog = catalog, .program = program, .walk.device = device, .context = OA_NO_CONTEXT};
    tracks->context_track =
        catalog_track(catalog, (struct track){.group = GROUP, .name = GPU_CONTEXTS_TRACK});
    vec_each (output, &program->outputs)
        if (strcmp(output->counter->symbol, "GpuTime") != 0) /* That is the timeline's own axis. */
            vec_push(&tracks->counters, (struct counter_track){.output = output});
    vec_sort(&tracks->counters, by_rank);
    vec_each (counter, &tracks->counters) {
        char *unit = unit_of(counter->output);
        counter->track = catalog_track(
            catalog,
            (struct track){.group = GROUP, .name = counter->output->counter->symbol, .unit = unit});
        free(unit);
    }
    tracks->next_counter = tracks->counters.count;
    return tracks;
}

void oa_tracks_free(struct oa_tracks *tracks)
{
    if (!tracks)
        return;
    vec_free(&tracks->counters);
    vec_free(&tracks->pending);
    free(tracks);
}

void oa_tracks_feed(struct oa_tracks *tracks, struct oa_reader reader,
                    const struct clock_map *clock, uint64_t step_ns, bool is_last)
{
    tracks->walk = (struct oa_walk){.device = tracks->walk.device, .reader = reader};
    tracks->clock = clock;
    tracks->step_ticks = (uint64_t)((unsigned __int128)step_ns * clock->ticks_per_second / SECOND);
    tracks->is_last = is_last;
    tracks->is_exhausted = tracks->has_interval = false;
}

static uint64_t time_of(const struct oa_tracks *tracks, uint64_t ticks)
{
    uint64_t time_ns = clock_map_to_ns(tracks->clock, ticks);
    return MAX(time_ns, tracks->end_ns);
}

/* `is_open` if the change itself was not seen. */
static void enter_context(struct oa_tracks *tracks, uint32_t context, bool is_open)
{
    struct pending_event change = {EVENT_END, tracks->end_ns, context, is_open, NULL};
    if (tracks->context != OA_NO_CONTEXT)
        vec_push(&tracks->pending, change);
    change.type = EVENT_BEGIN;
    if (context != OA_NO_CONTEXT)
        vec_push(&tracks->pending, change);
    tracks->context = context;
}

static void take_interval(struct oa_tracks *tracks, bool is_joined, struct oa_deltas *sum)
{
    const struct oa_walk *walk = &tracks->walk;
    if (walk->context != tracks->context)
        enter_context(tracks, walk->context, !is_joined);
    oa_walk_accumulate(walk, sum);
    tracks->end_ns = time_of(tracks, walk->to_ticks);
    tracks->end_ticks = (uint32_t)walk->to_ticks;
    tracks->is_joined = true;
}

/* What cannot be part of the step so far is left for the next: it is `has_interval`. */
static void take_step(struct oa_tracks *tracks)
{
    struct oa_walk *walk = &tracks->walk;
    struct oa_deltas sum = {0};
    bool is_begun = false;
    tracks->pending.count = tracks->next_pending = 0;
    while (sum.slots[OA_TIME] <= tracks->step_ticks && tracks->pending.count < MAX_PENDING) {
        enum oa_step step = tracks->has_interval ? OA_STEP_INTERVAL : oa_walk_next(walk);
        tracks->has_interval = false;
        if (step == OA_STEP_END) {
            tracks->is_exhausted = true;
            if (tracks->is_last)
                enter_context(tracks, OA_NO_CONTEXT, true);
            break;
        }
        if (step != OA_STEP_INTERVAL) {
            tracks->end_ns = tracks->end_ns ?: clock_map_to_ns(tracks->clock, walk->near_ticks);
            vec_push(&tracks->pending,
                     (struct pending_event){EVENT_LOSS, tracks->end_ns,
                                            .loss = step == OA_STEP_REPORT_LOST ? REPORT_LOST
                                                                                : BUFFER_LOST});
            tracks->is_joined &= step == OA_STEP_REPORT_LOST;
            continue;
        }
        bool is_joined = tracks->is_joined && tracks->end_ticks == (uint32_t)walk->from_ticks;
        if (!is_joined)
            enter_context(tracks, OA_NO_CONTEXT, true);
        if (is_begun ? !is_joined : tracks->pending.count > 0) {
            tracks->has_interval = true;
            break;
        }
        if (!is_joined)
            tracks->end_ns = time_of(tracks, walk->from_ticks);
        tracks->start_ns = is_begun ? tracks->start_ns : tracks->end_ns;
        is_begun = true;
        take_interval(tracks, is_joined, &sum);
    }
    tracks->ticks = sum.slots[OA_TIME];
    if (tracks->ticks) {
        oa_program_run(tracks->program, &sum, 1);
        tracks->next_counter = 0;
    }
}

static double value_of(const struct oa_tracks *tracks, const struct oa_output *output)
{
    double value = output->is_real ? output->values[0].real : (double)output->values[0].whole;
    /* Two counters that are latched a moment apart can have a difference just below zero. */
    if (!isfinite(value) || value >= 0x1p63)
        return 0;
    return output->is_amount
               ? value * (double)tracks->walk.device->timestamp_hz / (double)tracks->ticks
               : value;
}

static bool next_counter(struct oa_tracks *tracks, struct event *event)
{
    if (tracks->next_counter == tracks->counters.count)
        return false;
    const struct counter_track *counter = &tracks->counters.items[tracks->next_counter++];
    *event = (struct event){.type = EVENT_COUNTER,
                            .time_ns = tracks->start_ns,
                            .dur_ns = tracks->end_ns - tracks->start_ns,
                            .counter.track = counter->track,
                            .counter.value = value_of(tracks, counter->output)};
    return true;
}

static void to_event(struct oa_tracks *tracks, const struct pending_event *pending,
                     struct event *event)
{
    *event = (struct event){.type = pending->type, .time_ns = pending->time_ns};
    if (pending->type == EVENT_LOSS) {
        event->loss = (struct event_loss){.reason = pending->loss, .count = 1};
        return;
    }
    event->slice.track = tracks->context_track;
    event->slice.kind = SLICE_GPU;
    event->open_end = pending->type == EVENT_END && pending->is_open;
    if (pending->type == EVENT_BEGIN) {
        char name[24];
        snprintf(name, sizeof name, "context 0x%x", pending->context);
        tracks->arg = (struct arg){.name = "hw_id", .value = pending->context};
        event->slice.name = catalog_text(tracks->catalog, name);
        event->slice.args.items = &tracks->arg;
        event->slice.args.count = 1;
        event->open_start = pending->is_open;
    }
}

bool oa_tracks_next(struct oa_tracks *tracks, struct event *event)
{
    while (!next_counter(tracks, event)) {
        if (tracks->next_pending < tracks->pending.count) {
            to_event(tracks, &tracks->pending.items[tracks->next_pending++], event);
            break;
        }
        if (tracks->is_exhausted)
            return false;
        take_step(tracks);
    }
    return true;
}
