#include "export/json_parts.h"

#include "base/units.h"
#include "event/trigger.h"

bool json_next_row(struct json *json, bool is_first, bool is_past_last)
{
    if (!is_first)
        json_close(json, '}');
    if (is_past_last)
        json_close(json, ']');
    else
        json_open(json, NULL, '{');
    return !is_past_last;
}

/* Calls `put` for each of the stack's frames, from the root. */
static void put_frames(struct json *json, const struct catalog *catalog, uint32_t stack,
                       void (*put)(struct json *, const struct catalog *, uint32_t))
{
    if (stack <= STACK_CUT)
        return;
    put_frames(json, catalog, catalog->stacks.items[stack].parent, put);
    put(json, catalog, stack);
}

static void put_name(struct json *json, const struct catalog *catalog, uint32_t stack)
{
    json_string(json, NULL, stack_function(catalog, stack)->name);
}

static void put_line(struct json *json, const struct catalog *catalog, uint32_t stack)
{
    const struct source_line *line = stack_line(catalog, stack);
    json_open(json, NULL, '{');
    if (line->number) {
        json_string(json, "file", line->file);
        json_number(json, "line", line->number);
    }
    if (line->is_inlined)
        json_bool(json, "inlined", true);
    json_close(json, '}');
}

void json_stack(struct json *json, const struct catalog *catalog, uint32_t stack)
{
    json_open(json, "stack", '[');
    put_frames(json, catalog, stack, put_name);
    json_close(json, ']');
    if (catalog->stacks.items[stack].plain != stack) {
        json_open(json, "lines", '[');
        put_frames(json, catalog, stack, put_line);
        json_close(json, ']');
    }
    json_bool(json, "complete", stack && catalog->stacks.items[stack].complete);
}

void json_args(struct json *json, const char *key, struct args args)
{
    json_open(json, key, '{');
    for (uint32_t i = 0; i < args.count; i++) {
        const struct arg *arg = &args.items[i];
        if (arg->kind == ARG_TEXT)
            json_string(json, arg->name, arg->text);
        else if (arg->kind == ARG_DOUBLE)
            json_double(json, arg->name, arg->number);
        else if (arg->kind == ARG_SIGNED)
            json_signed(json, arg->name, (int64_t)arg->value);
        else
            json_number(json, arg->name, arg->value);
    }
    json_close(json, '}');
}

void json_usual(struct json *json, struct usual usual)
{
    if (!usual.count)
        return;
    json_open(json, "usual", '{');
    json_number(json, "count", usual.count);
    json_number(json, "p50_ns", usual.p50_ns);
    json_number(json, "p99_ns", usual.p99_ns);
    json_number(json, "longest_ns", usual.longest_ns);
    if (usual.resolution_ns)
        json_number(json, "resolution_ns", usual.resolution_ns);
    json_open(json, "histogram", '[');
    for (unsigned i = 0; i < USUAL_BUCKETS; i++) {
        if (!usual.buckets[i])
            continue;
        json_open(json, NULL, '{');
        json_number(json, "from_ns", usual_bucket_start_ns(i));
        json_number(json, "to_ns",
                    i + 1 < USUAL_BUCKETS ? usual_bucket_start_ns(i + 1) : usual.longest_ns);
        json_number(json, "count", usual.buckets[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void json_branch_end(struct json *json, const char *key, const struct catalog *catalog,
                     const struct branch_end *end)
{
    const struct function *function = &catalog->functions.items[end->function];
    json_open(json, key, '{');
    json_string(json, "function", function->name);
    json_number(json, "offset", end->offset);
    json_string(json, "module", catalog->modules.items[function->module].path);
    json_close(json, '}');
}

void json_mark(struct json *json, const struct event *mark)
{
    json_number(json, "number", mark->mark.number);
    json_string(json, "name", mark->mark.name);
    json_number(json, "unix_ns", mark->mark.unix_ns);
    json_string(json, "wall", format_wall_time(mark->mark.unix_ns).text);
}

void json_trigger(struct json *json, const struct catalog *catalog, const struct event *trigger)
{
    json_string(json, "name", trigger->trigger.name);
    json_string(json, "kind", trigger->trigger.kind);
    if (trigger_goroutine(trigger))
        json_number(json, "goroutine", trigger_goroutine(trigger));
    if (trigger->stack)
        json_stack(json, catalog, trigger->stack);
    json_args(json, "args", trigger_own_args(trigger));
    struct labels labels = trigger_labels(trigger);
    json_args(json, "labels", (struct args){labels.items, labels.count});
    if (trigger_title(trigger))
        json_string(json, "title", trigger_title(trigger));
    json_usual(json, trigger_usual(trigger));
}

void json_wait_object(struct json *json, struct wait_object object)
{
    if (object.syscall)
        json_string(json, "syscall", object.syscall);
    if (object.waited_on)
        json_string(json, "waited_on", waited_on_name(object.waited_on));
    if (object.name)
        json_string(json, "object", object.name);
}

void json_open_ends(struct json *json, const struct event *event)
{
    if (event->open_start)
        json_bool(json, "open_start", true);
    if (event->open_end)
        json_bool(json, "open_end", true);
}

void json_states(struct json *json, const uint64_t *state_ns)
{
    json_number(json, "running_ns", state_ns[THREAD_RUNNING]);
    json_number(json, "preempted_ns", state_ns[THREAD_PREEMPTED]);
    json_number(json, "blocked_ns", state_ns[THREAD_BLOCKED]);
}

void json_function(struct json *json, const struct catalog *catalog, uint32_t id)
{
    const struct function *function = &catalog->functions.items[id];
    json_string(json, "name", function->name);
    json_string(json, "module", catalog->modules.items[function->module].path);
}

void json_track(struct json *json, const char *key, struct track track)
{
    json_string(json, key, track.name);
    if (track.pid)
        json_signed(json, "pid", track.pid);
    if (*track.group)
        json_string(json, "group", track.group);
    if (*track.unit)
        json_string(json, "unit", track.unit);
}
