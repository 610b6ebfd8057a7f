/* One JSON object for each event, in time order. */
#include "analysis/timeline.h"
#include "event/trigger.h"
#include "export/export.h"
#include "export/json_parts.h"
#include "export/line_batch.h"

struct jsonl {
    struct json *json;
    const struct catalog *catalog;
};

static void begin(struct jsonl *jsonl, const char *type, const struct event *event)
{
    struct json *json = jsonl->json;
    json_open(json, NULL, '{');
    json_string(json, "type", type);
    json_number(json, "time", event->time_ns);
    if (event->thread || event->type == EVENT_SAMPLE) { /* An idle CPU's samples have tid 0. */
        json_signed(json, "pid", event->pid);
        json_signed(json, "tid", event->tid);
        json_string(json, "thread", jsonl->catalog->threads.items[event->thread].name);
    }
}

static void put_branches(struct json *json, const struct catalog *catalog,
                         const struct event *sample)
{
    json_open(json, "branches", '[');
    for (uint32_t i = 0; i < sample->sample.branch_count; i++) {
        const struct branch *branch = &sample->sample.branches[i];
        json_open(json, NULL, '{');
        json_branch_end(json, "from", catalog, &branch->from);
        json_branch_end(json, "to", catalog, &branch->to);
        json_bool(json, "mispredicted", branch->mispredicted);
        if (branch->cycles)
            json_number(json, "cycles", branch->cycles);
        if (branch->counters)
            json_number(json, "counters", branch->counters);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_sample(struct jsonl *jsonl, const struct event *sample)
{
    struct json *json = jsonl->json;
    json_number(json, "cpu", sample->cpu);
    json_string(json, "event", sample->sample.name);
    json_number(json, "weight", sample->sample.weight);
    json_stack(json, jsonl->catalog, sample->stack);
    if (sample->sample.args.count)
        json_args(json, "args", sample->sample.args);
    if (sample->sample.cgroup)
        json_string(json, "cgroup", sample->sample.cgroup);
    if (sample->sample.in_guest)
        json_bool(json, "guest", true);
    if (sample->sample.branch_count)
        put_branches(json, jsonl->catalog, sample);
}

static void put_wait(struct jsonl *jsonl, const struct event *wait)
{
    struct json *json = jsonl->json;
    json_number(json, "dur", wait->dur_ns);
    if (wait->stack)
        json_stack(json, jsonl->catalog, wait->stack);
    json_wait_object(json, wait->state.object);
    if (wait->state.waker.name) {
        json_open(json, evidence_ends_wait(wait->state.waker.evidence) ? "woken_by" : "blocked_by",
                  '{');
        json_signed(json, "tid", wait->state.waker.tid);
        if (wait->state.waker.pid)
            json_signed(json, "pid", wait->state.waker.pid);
        json_string(json, "name", wait->state.waker.name);
        json_close(json, '}');
    }
}

static void put_track(struct jsonl *jsonl, const char *key, const struct event *event, uint32_t id)
{
    struct track track = jsonl->catalog->tracks.items[id];
    track.pid = event->thread ? 0 : track.pid;
    json_track(jsonl->json, key, track);
}

static void put_slice(struct jsonl *jsonl, const struct event *slice)
{
    struct json *json = jsonl->json;
    const struct catalog *catalog = jsonl->catalog;
    json_number(json, "dur", slice->dur_ns);
    json_string(json, "name", slice->slice.name);
    json_string(json, "kind", slice_kind_name(slice->slice.kind));
    json_number(json, "depth", slice->slice.depth);
    if (slice->slice.function)
        json_string(
            json, "module",
            catalog->modules.items[catalog->functions.items[slice->slice.function].module].path);
    if (slice->slice.track)
        put_track(jsonl, "track", slice, slice->slice.track);
    if (slice->slice.flow_in)
        json_number(json, "flow_in", slice->slice.flow_in);
    if (slice->slice.flow_out)
        json_number(json, "flow_out", slice->slice.flow_out);
    json_args(json, "args", slice->slice.args);
}

static void put_line(struct json *json, const struct event *event, const void *catalog)
{
    struct jsonl *jsonl = &(struct jsonl){json, catalog};
    if (event->type == EVENT_SAMPLE) {
        begin(jsonl, "sample", event);
        put_sample(jsonl, event);
    } else if (event->type == EVENT_STATE && state_is_wait(event->state.state)) {
        begin(jsonl, state_name(event->state.state), event);
        put_wait(jsonl, event);
    } else if (event->type == EVENT_SLICE) {
        begin(jsonl, "slice", event);
        put_slice(jsonl, event);
    } else if (event->type == EVENT_COUNTER) {
        begin(jsonl, "counter", event);
        put_track(jsonl, "name", event, event->counter.track);
        json_double(json, "value", event->counter.value);
    } else if (event->type == EVENT_LOSS) {
        begin(jsonl, "loss", event);
        json_number(json, "count", event->loss.count);
        json_string(json, "reason", event->loss.reason);
        if (event->loss.cause) {
            json_string(json, "cause", event->loss.cause);
            json_number(json, "dur", event->dur_ns);
            json_number(json, "cpu_ns", event->loss.cpu_ns);
        }
    } else if (event->type == EVENT_MARK) {
        begin(jsonl, "mark", event);
        json_mark(json, event);
    } else if (event->type == EVENT_TRIGGER) {
        begin(jsonl, "trigger", event);
        json_number(json, "start", trigger_span(event).start_ns);
        json_number(json, "end", trigger_span(event).end_ns);
        json_trigger(json, jsonl->catalog, event);
    } else {
        return;
    }
    json_open_ends(json, event);
    json_close(json, '}');
    json_end_line(json);
}

/* Traces have these by the million. */
static bool is_plain(const struct event *event)
{
    return (event->type == EVENT_SLICE && !event->slice.args.count) ||
           (event->type == EVENT_STATE && !event->stack) || event->type == EVENT_INSTRUCTIONS;
}

static void accept(void *batch, const struct event *event)
{
    (is_plain(event) ? line_batch_add : line_batch_write)(batch, event);
}

int export_jsonl(struct input *input, struct range range, FILE *out, struct error *err)
{
    struct line_batch *batch = line_batch_new(out, put_line, input->catalog);
    int result = timeline_read(input, range, TIMELINE_BY_START, (struct sink){accept, batch}, err);
    line_batch_free(batch);
    return result;
}
