#include "export/html/lanes.h"

#include "analysis/timeline.h"
#include "base/units.h"
#include "export/html/thinning.h"
#include "export/json_parts.h"

struct reader {
    struct lanes *lanes;
    const struct catalog *catalog;
    struct intern events;

    FILE *scratch; /* A detail is written here, and then interned. */
    char *text;
    size_t size;
};

static void add(struct reader *reader, struct lane where, uint32_t id, const struct event *event,
                struct item item)
{
    struct lane *lane = table_at(reader->lanes, map_pair(id, where.thread) * 8 + where.kind);
    if (!lane->items.count)
        *lane = where;
    item.count = 1;
    item.flags = (event->open_start ? ITEM_OPEN_START : 0) | (event->open_end ? ITEM_OPEN_END : 0);
    if (where.kind == LANE_SAMPLES && lane->items.count)
        item.start_ns = MIN(MAX(item.start_ns, vec_last(&lane->items)->end_ns), item.end_ns);
    vec_push(&lane->items, item);
    thinning_note(reader->lanes, where.kind, &item);
}

static void begin_detail(struct reader *reader, struct json *json)
{
    rewind(reader->scratch);
    json->out = reader->scratch;
    json->needs_comma = false;
    json->depth = json->size = 0;
    json_open(json, NULL, '{');
}

static uint32_t end_detail(struct reader *reader, struct json *json)
{
    json_close(json, '}');
    fflush(reader->scratch);
    return intern_bytes(&reader->lanes->details, reader->text, reader->size);
}

static uint32_t describe_wait(struct reader *reader, const struct event *wait)
{
    const struct wait_object *object = &wait->state.object;
    struct waker other = wait->state.waker;
    if (!other.name && !object->syscall && !object->name && !object->waited_on)
        return 0;
    struct json json;
    begin_detail(reader, &json);
    if (object->waited_on)
        json_string(&json, "waited_on", waited_on_name(object->waited_on));
    if (object->syscall)
        json_string(&json, "syscall", object->syscall);
    if (object->name)
        json_string(&json, "object", object->name);
    if (other.name) {
        json_open(&json, "waker", '{');
        json_string(&json, "name", other.name);
        json_signed(&json, "pid", other.pid);
        json_signed(&json, "tid", other.tid);
        json_string(&json, "evidence", evidence_name(other.evidence));
        json_close(&json, '}');
    }
    return end_detail(reader, &json);
}

static void add_state(struct reader *reader, const struct event *event)
{
    bool is_blocked = event->state.state == THREAD_BLOCKED;
    if (event->dur_ns)
        add(reader, (struct lane){LANE_STATES, .thread = event->thread}, 0, event,
            (struct item){event->time_ns, event->time_ns + event->dur_ns, event->dur_ns,
                          .what = event->stack, .type = (uint8_t)event->state.state,
                          .detail = is_blocked ? describe_wait(reader, event) : 0});
}

static void accept(void *context, const struct event *event)
{
    struct reader *reader = context;
    uint64_t time_ns = event->time_ns;
    if (event->type == EVENT_STATE) {
        add_state(reader, event);
    } else if (event->type == EVENT_SAMPLE) {
        const struct event_sample *sample = &event->sample;
        add(reader, (struct lane){LANE_SAMPLES, event->thread, .event = sample->name},
            intern_text(&reader->events, sample->name), event,
            (struct item){minus(time_ns, sample->cpu_ns), time_ns, sample->cpu_ns,
                          .weight = sample->weight, .what = event->stack});
    } else if (event->type == EVENT_LOSS) {
        add(reader, (struct lane){.kind = LANE_LOSS}, 0, event,
            (struct item){
                time_ns, time_ns, .weight = event->loss.count,
                .what = lanes_label(reader->lanes, (struct label){.name = event->loss.reason})});
    } else if (event->type == EVENT_COUNTER) {
        add(reader, (struct lane){LANE_COUNTER, .track = event->counter.track},
            event->counter.track, event,
            (struct item){time_ns, time_ns, .value = event->counter.value});
    }
}

/* A slice's arguments are gone by its end, so its detail is made as it begins. */
static uint64_t open_slice(void *context, const struct event *event)
{
    struct reader *reader = context;
    const struct event_slice *slice = &event->slice;
    if (!slice->args.count && !slice->flow_in && !slice->flow_out)
        return 0;
    if (reader->lanes->details.entries.count >= MAX_DETAILS / reader->lanes->share) {
        reader->lanes->without_args++;
        return 0;
    }
    struct json json;
    begin_detail(reader, &json);
    json_args(&json, "args", slice->args);
    if (slice->flow_in || slice->flow_out)
        json_signed(&json, "pid", event->pid ?: reader->catalog->tracks.items[slice->track].pid);
    if (slice->flow_in)
        json_number(&json, "flow_in", slice->flow_in);
    if (slice->flow_out)
        json_number(&json, "flow_out", slice->flow_out);
    return end_detail(reader, &json);
}

static void close_slice(void *context, const struct event *event, uint64_t detail)
{
    struct reader *reader = context;
    const struct event_slice *slice = &event->slice;
    if (slice->depth >= MAX_SLICE_DEPTH) {
        reader->lanes->too_deep++;
        return;
    }
    struct label label = {slice->name, reader->catalog->functions.items[slice->function].module, 0};
    add(reader, (struct lane){LANE_SLICES, slice->track ? 0 : event->thread, .track = slice->track},
        lane_of(event), event,
        (struct item){event->time_ns, event->time_ns + event->dur_ns, event->dur_ns,
                      .what = lanes_label(reader->lanes, label), .detail = (uint32_t)detail,
                      .depth = (uint16_t)slice->depth, .type = slice->kind});
}

int lanes_read(struct lanes *lanes, struct input *input, struct range range, struct error *err)
{
    struct reader reader = {.lanes = lanes, .catalog = input->catalog};
    reader.scratch = open_memstream(&reader.text, &reader.size);
    if (!reader.scratch)
        return error_set(err, "cannot make the page: %m");
    struct timeline *timeline =
        timeline_new(input, range, TIMELINE_AS_FINISHED, (struct sink){accept, &reader});
    timeline_divert_tracks(timeline,
                           (struct track_listener){open_slice, close_slice, accept, &reader});
    int result = input_read(input, timeline_sink(timeline), err);
    if (result == 0)
        result = timeline_finish(timeline, err);
    thinning_finish(lanes);
    lanes->range = timeline_range(input, range);
    timeline_free(timeline);
    fclose(reader.scratch);
    free(reader.text);
    intern_free(&reader.events);
    return result;
}

void lanes_free(struct lanes *lanes)
{
    vec_each (lane, lanes)
        vec_free(&lane->items);
    table_free(lanes);
    intern_free(&lanes->labels);
    intern_free(&lanes->details);
    vec_free(&lanes->near);
}
