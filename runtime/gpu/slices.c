#include "gpu/slices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TRACK_GROUP "GPU"
#define MAX_DEPTH 256
#define MAX_PAUSES_PER_BATCH 200
#define NO_PARTNER UINT32_MAX

struct open_slice {
    const char *range;
    char *name; /* To continue it under. NULL if that is the range. */
    bool is_shown;
};

struct gpu_lane {
    struct gpu_lane *next;
    const char *key; /* The tracepoints' `lane`. */
    struct track track;
    uint64_t time_ns;
    uint32_t depth, pairing_depth;
    struct open_slice open[MAX_DEPTH];
    uint32_t pairing[MAX_DEPTH];
};

static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu_slices *named;

static char *joined(const char *name, const char *part)
{
    char *text;
    return asprintf(&text, "%s%s%s", name, part ? ": " : "", part ? part : "") < 0 ? NULL : text;
}

static bool name_is_taken(const char *name)
{
    const struct gpu_slices *other = named;
    while (other && strcmp(other->name, name) != 0)
        other = other->next;
    return other != NULL;
}

static void forget_in_child(void)
{
    pthread_mutex_init(&names_lock, NULL);
    named = NULL;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

bool gpu_slices_open(struct gpu_slices *slices, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *slices = (struct gpu_slices){.loss_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .loss_track.group = TRACK_GROUP,
                                  .fields.keeps_numbers = true};
    pthread_mutex_lock(&names_lock);
    char *unique = strdup(name);
    for (unsigned number = 2; unique && name_is_taken(unique); number++) {
        free(unique);
        if (asprintf(&unique, "%s #%u", name, number) < 0)
            unique = NULL;
    }
    bool is_open = unique && (slices->loss_track.name = joined(unique, "loss"));
    if (is_open) {
        slices->name = unique;
        slices->next = named;
        named = slices;
    } else {
        free(unique);
    }
    pthread_mutex_unlock(&names_lock);
    return is_open;
}

void gpu_slices_close(struct gpu_slices *slices)
{
    gpu_slices_end_all(slices);
    for (struct gpu_lane *lane = slices->lanes, *next; lane; lane = next) {
        next = lane->next;
        track_close(&lane->track);
        free((char *)lane->track.name);
        free(lane);
    }
    track_close(&slices->loss_track);
    free((char *)slices->loss_track.name);
    pthread_mutex_destroy(&slices->loss_lock);
    free(slices->partners);
    gpu_fields_free(&slices->fields);

    pthread_mutex_lock(&names_lock);
    struct gpu_slices **link = &named;
    while (*link && *link != slices)
        link = &(*link)->next;
    if (*link)
        *link = slices->next;
    pthread_mutex_unlock(&names_lock);
    free(slices->name);
}

void gpu_slices_lose(struct gpu_slices *slices, uint64_t count, const char *reason)
{
    if (!count || !rearview_is_on())
        return;
    struct timespec now;
    pthread_mutex_lock(&slices->loss_lock);
    clock_gettime(CLOCK_MONOTONIC, &now);
    track_loss(&slices->loss_track, (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec, count, reason);
    pthread_mutex_unlock(&slices->loss_lock);
}

static bool same(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static const char *range_of(const struct gpu_timed *event)
{
    return event->tracepoint->range ? event->tracepoint->range : event->tracepoint->name;
}

static bool is_lost(const struct gpu_timed *event)
{
    return event->time_ns == REARVIEW_GPU_LOST_TIMESTAMP;
}

static struct gpu_lane *lane_of(struct gpu_slices *slices, const struct gpu_timed *event)
{
    const char *key = event->tracepoint->lane;
    struct gpu_lane **link = &slices->lanes;
    while (*link && !same((*link)->key, key))
        link = &(*link)->next;
    if (*link)
        return *link;
    struct gpu_lane *lane = calloc(1, sizeof(*lane));
    if (!lane || !(lane->track.name = joined(slices->name, key))) {
        free(lane);
        return NULL;
    }
    lane->key = key;
    lane->track.group = TRACK_GROUP;
    return *link = lane;
}

static void pair_end(struct gpu_slices *slices, struct gpu_lane *lane,
                     const struct gpu_timed *events, uint32_t end)
{
    for (uint32_t level = lane->pairing_depth; level--;) {
        uint32_t begin = lane->pairing[level];
        if (!same(range_of(&events[begin]), range_of(&events[end])))
            continue;
        slices->partners[begin] = end;
        slices->partners[end] = begin;
        memmove(&lane->pairing[level], &lane->pairing[level + 1],
                (--lane->pairing_depth - level) * sizeof(*lane->pairing));
        return;
    }
}

/* A slice's arguments go with its begin, and drivers know many only at its end. So the begins and
 * ends of a batch are matched first. */
static bool find_partners(struct gpu_slices *slices, const struct gpu_timed *events, uint32_t count)
{
    if (count > slices->partner_capacity) {
        uint32_t *partners = reallocarray(slices->partners, count, sizeof(*partners));
        if (!partners)
            return false;
        slices->partners = partners;
        slices->partner_capacity = count;
    }
    for (struct gpu_lane *lane = slices->lanes; lane; lane = lane->next)
        lane->pairing_depth = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct gpu_lane *lane = lane_of(slices, &events[i]);
        if (!lane)
            return false;
        slices->partners[i] = NO_PARTNER;
        if (events[i].tracepoint->kind == REARVIEW_GPU_END) {
            pair_end(slices, lane, events, i);
        } else if (events[i].tracepoint->kind == REARVIEW_GPU_BEGIN) {
            lane->pairing_depth %= MAX_DEPTH;
            lane->pairing[lane->pairing_depth++] = i;
        }
    }
    return true;
}

/* With the fields that were last described. It uses up the flow. */
static void show_begin(struct gpu_slices *slices, struct gpu_lane *lane, const char *name,
                       uint64_t *flow)
{
    static const enum rearview_arg_kind kinds[] = {[GPU_FIELD_TEXT] = REARVIEW_ARG_TEXT,
                                                   [GPU_FIELD_UNSIGNED] = REARVIEW_ARG_UNSIGNED,
                                                   [GPU_FIELD_SIGNED] = REARVIEW_ARG_SIGNED,
                                                   [GPU_FIELD_DOUBLE] = REARVIEW_ARG_DOUBLE};
    const struct rearview_gpu_fields *fields = &slices->fields;
    struct rearview_arg args[RING_MAX_ARGS];
    size_t count = fields->count < RING_MAX_ARGS ? fields->count : RING_MAX_ARGS;
    for (size_t i = 0; i < count; i++) {
        const struct gpu_field *field = &fields->items[i];
        args[i] = (struct rearview_arg){
            gpu_fields_string(fields, field->name), kinds[field->kind], {.u = field->value}};
        if (field->kind == GPU_FIELD_TEXT)
            args[i].value.text = gpu_fields_string(fields, field->text);
    }
    if (fields->slice_name)
        name = gpu_fields_string(fields, fields->slice_name);
    track_begin(
        &lane->track, lane->time_ns,
        &(struct slice_detail){.name = name, .args = args, .arg_count = count, .flow_in = *flow});
    *flow = 0;
}

static void end_down_to(struct gpu_lane *lane, uint32_t level)
{
    for (uint32_t inner = level; inner < lane->depth; inner++)
        if (lane->open[inner].is_shown)
            track_end(&lane->track, lane->time_ns);
}

static void end_lane(struct gpu_lane *lane)
{
    end_down_to(lane, 0);
    while (lane->depth)
        free(lane->open[--lane->depth].name);
}

void gpu_slices_end_all(struct gpu_slices *slices)
{
    for (struct gpu_lane *lane = slices->lanes; lane; lane = lane->next)
        end_lane(lane);
}

static void add_begin(struct gpu_slices *slices, struct gpu_lane *lane,
                      const struct gpu_timed *begin, const struct gpu_timed *end, uint64_t *flow)
{
    if (lane->depth == MAX_DEPTH) {
        gpu_slices_lose(slices, MAX_DEPTH, "ends of GPU slices that were nested 256 deep");
        end_lane(lane);
    }
    struct open_slice *slice = &lane->open[lane->depth++];
    *slice = (struct open_slice){.range = range_of(begin),
                                 .is_shown = !is_lost(begin) && !(end && is_lost(end))};
    if (!slice->is_shown)
        return;
    gpu_fields_describe(&slices->fields, begin);
    if (end)
        gpu_fields_describe(&slices->fields, end);
    if (slices->fields.slice_name)
        slice->name = strndup(gpu_fields_string(&slices->fields, slices->fields.slice_name),
                              SEGMENT_MAX_TEXT);
    show_begin(slices, lane, slice->range, flow);
}

static void add_instant(struct gpu_slices *slices, struct gpu_lane *lane, const char *name,
                        uint64_t *flow)
{
    show_begin(slices, lane, name, flow);
    track_end(&lane->track, lane->time_ns);
}

static void add_end(struct gpu_slices *slices, struct gpu_lane *lane, const struct gpu_timed *end,
                    bool has_partner)
{
    uint32_t level = lane->depth;
    while (level && !same(lane->open[level - 1].range, range_of(end)))
        level--;
    if (!level--)
        return;
    bool was_shown = lane->open[level].is_shown;
    if (was_shown && !has_partner && !is_lost(end)) {
        /* Its begin was sent with an earlier batch, so its fields need a slice of their own. */
        gpu_fields_describe(&slices->fields, end);
        if (slices->fields.count)
            add_instant(slices, lane, end->tracepoint->name, &(uint64_t){0});
    }
    if (was_shown)
        end_down_to(lane, level);
    free(lane->open[level].name);
    for (lane->depth--; level < lane->depth; level++) {
        struct open_slice inner = lane->open[level] = lane->open[level + 1];
        if (was_shown && inner.is_shown)
            track_begin(&lane->track, lane->time_ns,
                        &(struct slice_detail){.name = inner.name ? inner.name : inner.range});
    }
}

void gpu_slices_add(struct gpu_slices *slices, const struct gpu_timed *events, uint32_t count,
                    uint64_t flow)
{
    if (!find_partners(slices, events, count)) {
        gpu_slices_lose(slices, count, "GPU events for which memory was short");
        gpu_slices_end_all(slices);
        return;
    }
    unsigned pauses = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct gpu_timed *event = &events[i];
        struct gpu_lane *lane = lane_of(slices, event);
        if (i % 64 == 0 && track_is_backlogged(&lane->track) && pauses++ < MAX_PAUSES_PER_BATCH)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        if (!is_lost(event) && event->time_ns > lane->time_ns)
            lane->time_ns = event->time_ns;
        gpu_fields_clear(&slices->fields);
        uint32_t partner = slices->partners[i];
        if (event->tracepoint->kind == REARVIEW_GPU_BEGIN) {
            add_begin(slices, lane, event, partner == NO_PARTNER ? NULL : &events[partner], &flow);
        } else if (event->tracepoint->kind == REARVIEW_GPU_END) {
            add_end(slices, lane, event, partner != NO_PARTNER);
        } else if (!is_lost(event)) {
            gpu_fields_describe(&slices->fields, event);
            add_instant(slices, lane, range_of(event), &flow);
        }
    }
}
