#include "export/perfetto/slices.h"

#include "base/units.h"

#define FIRST_LANE_SEQUENCE 2
#define STEPPING_CLOCK 64
#define PLAIN_PACKET_ROOM 64

struct slice_lane {
    uint64_t time_ns;
    struct map names; /* Each one's iid. */
    uint32_t track, thread;
    enum slice_kind kind;
    bool is_used;
};

static uint64_t lane_uuid(uint32_t lane)
{
    return track_uuid(TRACK_KIND_LANE, lane);
}

static void put_interned(struct buffer *out, uint32_t kind, uint64_t iid, const char *text)
{
    size_t data = proto_begin(out, PACKET_INTERNED_DATA), entry = proto_begin(out, kind);
    proto_uint(out, INTERNED_IID, iid);
    proto_string(out, INTERNED_TEXT, text);
    proto_end(out, entry);
    proto_end(out, data);
}

static void begin_sequence(struct slices *slices, uint32_t lane)
{
    struct buffer *out = trace_begin_packet_in(slices->trace, FIRST_LANE_SEQUENCE + lane);
    proto_uint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    size_t snapshot = proto_begin(out, PACKET_CLOCK_SNAPSHOT);
    trace_put_clock(out, BUILTIN_BOOTTIME, slices->start_ns, false);
    trace_put_clock(out, STEPPING_CLOCK, slices->start_ns, true);
    proto_end(out, snapshot);
    size_t defaults = proto_begin(out, PACKET_DEFAULTS);
    proto_uint(out, DEFAULTS_CLOCK_ID, STEPPING_CLOCK);
    size_t event = proto_begin(out, DEFAULTS_TRACK_EVENT);
    proto_uint(out, TRACK_EVENT_TRACK, lane_uuid(lane));
    proto_end(out, event);
    proto_end(out, defaults);
    size_t data = proto_begin(out, PACKET_INTERNED_DATA);
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++) {
        size_t entry = proto_begin(out, INTERNED_CATEGORIES);
        proto_uint(out, INTERNED_IID, kind + 1);
        proto_string(out, INTERNED_TEXT, slice_kind_name(kind));
        proto_end(out, entry);
    }
    trace_end_message(slices->trace, data);
}

static struct slice_lane *lane_for(struct slices *slices, const struct event *event)
{
    struct slice_lane *lane = vec_at(&slices->lanes, lane_of(event));
    if (!lane->is_used) {
        *lane = (struct slice_lane){.time_ns = slices->start_ns,
                                    .track = event->slice.track,
                                    .thread = event->thread,
                                    .kind = event->slice.kind,
                                    .is_used = true};
        begin_sequence(slices, lane_of(event));
    }
    return lane;
}

static uint32_t sequence_of(const struct slices *slices, const struct slice_lane *lane)
{
    return FIRST_LANE_SEQUENCE + (uint32_t)(lane - slices->lanes.items);
}

static uint64_t step_to(struct slice_lane *lane, uint64_t time_ns)
{
    uint64_t step_ns = minus(time_ns, lane->time_ns);
    lane->time_ns += step_ns;
    return step_ns;
}

static struct buffer *begin_step(struct slices *slices, struct slice_lane *lane, uint64_t time_ns)
{
    struct buffer *out = trace_begin_packet_in(slices->trace, sequence_of(slices, lane));
    proto_uint(out, PACKET_TIMESTAMP, step_to(lane, time_ns));
    return out;
}

/* Nearly all packets are these: a begin with just a known name, or with an iid of 0, an end. */
static void put_plain(struct slices *slices, struct slice_lane *lane, uint64_t time_ns,
                      enum slice_kind kind, uint64_t iid)
{
    struct buffer *out = &slices->trace->out;
    uint64_t sequence = sequence_of(slices, lane), step_ns = step_to(lane, time_ns);
    vec_reserve(out, out->count + PLAIN_PACKET_ROOM);
    uint8_t *packet = proto_put_begin(out->items + out->count, TRACE_PACKET);
    uint8_t *at = proto_put_uint(packet, PACKET_SEQUENCE_ID, sequence);
    uint8_t *event =
        proto_put_begin(proto_put_uint(at, PACKET_TIMESTAMP, step_ns), PACKET_TRACK_EVENT);
    at = proto_put_uint(event, TRACK_EVENT_TYPE, iid ? SLICE_BEGIN : SLICE_END);
    if (iid) {
        at = proto_put_uint(at, TRACK_EVENT_CATEGORY_IIDS, kind + 1);
        at = proto_put_uint(at, TRACK_EVENT_NAME_IID, iid);
    }
    proto_put_end(event, at);
    proto_put_end(packet, at);
    out->count = (size_t)(at - out->items);
    trace_write_if_full(slices->trace);
}

/* Two processes may choose the same number for a flow. */
static void put_flow(struct buffer *out, const struct event *slice, uint32_t field, uint64_t flow)
{
    if (flow)
        proto_fixed64(out, field, flow + (uint64_t)slice->pid * 0x9e3779b97f4a7c15u);
}

static uint64_t opened(void *context, const struct event *slice)
{
    struct slices *slices = context;
    if (slice->slice.depth >= DEEPEST_SLICE)
        return 0;
    struct slice_lane *lane = lane_for(slices, slice);
    uint64_t iid = map_number(&lane->names, (uintptr_t)slice->slice.name);
    if (iid && !slice->slice.flow_out && !slice->slice.flow_in && !slice->slice.args.count &&
        !slice->open_start) {
        put_plain(slices, lane, slice->time_ns, slice->slice.kind, iid);
        return 0;
    }
    struct buffer *out = begin_step(slices, lane, slice->time_ns);
    if (!iid) {
        map_set_number(&lane->names, (uintptr_t)slice->slice.name, iid = lane->names.count + 1);
        put_interned(out, INTERNED_EVENT_NAMES, iid, slice->slice.name);
    }
    size_t event = proto_begin(out, PACKET_TRACK_EVENT);
    proto_uint(out, TRACK_EVENT_TYPE, SLICE_BEGIN);
    proto_uint(out, TRACK_EVENT_CATEGORY_IIDS, slice->slice.kind + 1);
    proto_uint(out, TRACK_EVENT_NAME_IID, iid);
    put_flow(out, slice, TRACK_EVENT_FLOWS, slice->slice.flow_out);
    put_flow(out, slice, TRACK_EVENT_FLOWS, slice->slice.flow_in);
    if (slice->slice.args.count)
        trace_args(slices->trace, slice->slice.args);
    if (slice->open_start)
        trace_text_arg(slices->trace, "began", "earlier");
    trace_end_message(slices->trace, event);
    return 0;
}

static void closed(void *context, const struct event *slice, uint64_t token)
{
    struct slices *slices = context;
    (void)token;
    if (slice->slice.depth >= DEEPEST_SLICE)
        return;
    struct slice_lane *lane = lane_for(slices, slice);
    if (!slice->open_end) {
        put_plain(slices, lane, slice->time_ns + slice->dur_ns, slice->slice.kind, 0);
        return;
    }
    struct buffer *out = begin_step(slices, lane, slice->time_ns + slice->dur_ns);
    size_t event = proto_begin(out, PACKET_TRACK_EVENT);
    proto_uint(out, TRACK_EVENT_TYPE, SLICE_END);
    trace_text_arg(slices->trace, "ended", "later");
    trace_end_message(slices->trace, event);
}

/* The UI puts a process's own tracks below all its threads' stacks, and groups above processes. */
static uint64_t describe_parent(struct trace *trace, const struct track *track, bool is_counter)
{
    uint64_t uuid = 0;
    if (track->pid && is_counter) {
        uuid = track_uuid(TRACK_KIND_PROCESS, (uint32_t)track->pid);
    } else if (track->pid) {
        char *name = must_format("%s %d: frames and GPU",
                                 catalog_process_name(trace->catalog, track->pid), track->pid);
        uuid = track_uuid(TRACK_KIND_PROCESS_GROUP, (uint32_t)track->pid);
        trace_named_track(trace, uuid, 0, name);
        free(name);
    } else if (*track->group) {
        uuid = track_uuid(TRACK_KIND_GROUP, intern_text(&trace->catalog->text, track->group));
        trace_named_track(trace, uuid, 0, track->group);
    }
    return uuid;
}

static void describe_track(struct trace *trace, uint64_t uuid, uint32_t id, bool is_counter)
{
    const struct track *track = &trace->catalog->tracks.items[id];
    uint64_t parent = describe_parent(trace, track, is_counter);
    bool is_prefixed = track->pid && *track->group;
    char *name = must_format("%s%s%s", is_prefixed ? track->group : "", is_prefixed ? ": " : "",
                             track->name);
    if (is_counter)
        trace_counter_track(trace, uuid, parent, name, track->unit);
    else
        trace_named_track(trace, uuid, parent, name);
    free(name);
}

static void counted(void *context, const struct event *counter)
{
    struct slices *slices = context;
    uint64_t uuid = track_uuid(TRACK_KIND_COUNTER, counter->counter.track);
    if (!*vec_at(&slices->counters, counter->counter.track))
        describe_track(slices->trace, uuid, counter->counter.track, true);
    slices->counters.items[counter->counter.track] = true;
    size_t event = trace_begin_event(slices->trace, COUNTER, uuid, counter->time_ns);
    proto_double(&slices->trace->out, TRACK_EVENT_DOUBLE_COUNTER, counter->counter.value);
    trace_end_message(slices->trace, event);
}

struct track_listener slices_listener(struct slices *slices)
{
    return (struct track_listener){opened, closed, counted, slices};
}

static void describe_lane(struct slices *slices, const struct slice_lane *lane)
{
    struct trace *trace = slices->trace;
    uint64_t uuid = lane_uuid((uint32_t)(lane - slices->lanes.items));
    if (lane->track) {
        describe_track(trace, uuid, lane->track, false);
        return;
    }
    const struct thread *thread = &trace->catalog->threads.items[lane->thread];
    char *name = must_format("%s %d (%s)", thread->name, thread->tid,
                             lane->kind == SLICE_ZONE ? "zones" : "calls");
    trace_thread_track(trace, lane->thread);
    trace_named_track(trace, uuid, track_uuid(TRACK_KIND_THREAD, lane->thread), name);
    free(name);
}

void slices_finish(struct slices *slices)
{
    vec_each (lane, &slices->lanes) {
        if (lane->is_used)
            describe_lane(slices, lane);
        map_free(&lane->names);
    }
    for (size_t track = 0; track < slices->counters.count; track++)
        if (slices->counters.items[track])
            trace_process_track(slices->trace, slices->trace->catalog->tracks.items[track].pid);
    vec_free(&slices->lanes);
    vec_free(&slices->counters);
}
