/* One JSON object for each event, in time order. */
#include "analysis/timeline.h"
#include "event/trigger.h"
#include "export/export.h"
#include "export/json_parts.h"

struct jsonl {
    struct json json;
    const struct catalog *catalog;
    struct stack_path path;
};

static void begin(struct jsonl *jsonl, const char *type, const struct event *event)
{
    struct json *json = &jsonl->json;
    json_open(json, NULL, '{');
    json_string(json, "type", type);
    json_number(json, "time", event->time_ns);
    if (event->thread) {
        json_signed(json, "pid", event->pid);
        json_signed(json, "tid", event->tid);
        json_string(json, "thread", jsonl->catalog->threads.items[event->thread].name);
    }
}

static void accept(void *context, const struct event *event)
{
    struct jsonl *jsonl = context;
    struct json *json = &jsonl->json;
    if (event->type == EVENT_SAMPLE) {
        begin(jsonl, "sample", event);
        json_number(json, "cpu", event->cpu);
        json_string(json, "event", event->name);
        json_number(json, "weight", event->value);
        json_stack(json, jsonl->catalog, event->stack, &jsonl->path);
    } else if (event->type == EVENT_STATE && state_is_wait(event->state)) {
        begin(jsonl, state_name(event->state), event);
        json_number(json, "dur", event->dur_ns);
        if (event->stack)
            json_stack(json, jsonl->catalog, event->stack, &jsonl->path);
    } else if (event->type == EVENT_LOSS) {
        begin(jsonl, "loss", event);
        json_number(json, "count", event->value);
        json_string(json, "reason", event->name);
    } else if (event->type == EVENT_MARK) {
        begin(jsonl, "mark", event);
        json_mark(json, event);
    } else if (event->type == EVENT_TRIGGER) {
        begin(jsonl, "trigger", event);
        json_number(json, "start", trigger_span(event).start_ns);
        json_number(json, "end", trigger_span(event).end_ns);
        json_trigger(json, jsonl->catalog, event, &jsonl->path);
    } else {
        return;
    }
    json_open_ends(json, event);
    json_close(json, '}');
    json_end_line(json);
}

int export_jsonl(struct input *input, struct range range, FILE *out, struct error *err)
{
    struct jsonl jsonl = {.json = {.out = out}, .catalog = input->catalog};
    int result = timeline_read(input, range, TIMELINE_BY_START, (struct sink){accept, &jsonl}, err);
    vec_free(&jsonl.path);
    return result;
}
