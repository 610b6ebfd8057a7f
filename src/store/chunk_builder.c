#include "store/chunk_builder.h"

struct chunk_builder *chunk_builder_new(enum rv_stream stream, uint64_t start_ns)
{
    struct chunk_builder *builder = must_calloc(1, sizeof *builder);
    builder->stream = stream;
    builder->span = (struct range){start_ns, start_ns};
    return builder;
}

void chunk_builder_free(struct chunk_builder *builder)
{
    if (!builder)
        return;
    vec_each (module, &builder->modules) {
        module_release(module->module);
        map_free(&module->frames);
    }
    for (unsigned tag = RV_STRINGS; tag < RV_SECTION_END; tag++)
        vec_free(&builder->sections[tag]);
    intern_free(&builder->strings);
    intern_free(&builder->arg_texts);
    vec_free(&builder->modules);
    vec_free(&builder->frames);
    vec_free(&builder->nodes);
    vec_free(&builder->jumps);
    vec_free(&builder->places);
    vec_free(&builder->last_steps);
    map_free(&builder->jump_ids);
    map_free(&builder->module_ids);
    map_free(&builder->node_ids);
    free(builder);
}

uint32_t chunk_builder_module(struct chunk_builder *builder, struct module *module)
{
    uintptr_t id = map_number(&builder->module_ids, (uintptr_t)module);
    if (!id) {
        vec_push(&builder->modules, (struct chunk_module){.module = module_retain(module)});
        id = builder->modules.count;
        map_set_number(&builder->module_ids, (uintptr_t)module, id);
    }
    return (uint32_t)id - 1;
}

static uint32_t intern_frame(struct chunk_builder *builder, const struct frame *frame)
{
    uint32_t module = chunk_builder_module(builder, frame->module);
    struct map *frames = &builder->modules.items[module].frames;
    uintptr_t id = map_number(frames, frame->address);
    if (!id) {
        vec_push(&builder->frames, (struct chunk_frame){frame->address, module});
        id = builder->frames.count;
        map_set_number(frames, frame->address, id);
    }
    return (uint32_t)id - 1;
}

static uint32_t intern_node(struct chunk_builder *builder, uint32_t parent,
                            const struct frame *frame)
{
    struct chunk_node node = {parent, intern_frame(builder, frame)};
    uint64_t key = map_pair(node.parent, node.frame);
    uint32_t id = (uint32_t)map_number(&builder->node_ids, key);
    if (!id) {
        id = RV_FIRST_NODE + (uint32_t)builder->nodes.count;
        vec_push(&builder->nodes, node);
        map_set_number(&builder->node_ids, key, id);
    }
    return id;
}

static uint32_t intern_stack(struct chunk_builder *builder, const struct raw_stack *raw)
{
    uint32_t stack = raw->complete ? RV_STACK_ROOT : RV_STACK_CUT;
    for (uint32_t i = 0; i < raw->depth; i++) {
        const struct frame *frame = &raw->frames[raw->depth - 1 - i];
        struct chunk_step *step = vec_at(&builder->last_steps, i);
        if (step->parent != stack || step->address != frame->address ||
            step->module != frame->module)
            *step = (struct chunk_step){frame->module, frame->address, stack,
                                        intern_node(builder, stack, frame)};
        stack = step->node;
    }
    return stack;
}

static uint64_t intern_string(struct chunk_builder *builder, const char *text)
{
    return text ? intern_text(&builder->strings, text) : 0;
}

static size_t varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static void fill_waker(struct chunk_builder *builder, struct waker waker, uint64_t *fields)
{
    fields[RV_FIELD_NAME] = intern_string(builder, waker.name);
    fields[RV_FIELD_VALUE] = (uint32_t)waker.tid;
    fields[RV_FIELD_OTHER_PID] = (uint32_t)waker.pid;
    fields[RV_FIELD_EVIDENCE] =
        intern_string(builder, waker.evidence ? evidence_name(waker.evidence) : NULL);
}

/* Spreads the event's member of the union over a row's fields. Returns its arguments. */
static struct args fill_fields(struct chunk_builder *builder, const struct event *event,
                               uint64_t *fields, struct arg *spare)
{
    switch (event->type) {
    case EVENT_THREAD:
        fields[RV_FIELD_NAME] = intern_string(builder, event->rename.name);
        fields[RV_FIELD_PROCESS_NAME] = intern_string(builder, event->rename.process_name);
        break;
    case EVENT_STATE:
        fields[RV_FIELD_STATE] = event->state.state;
        break;
    case EVENT_SAMPLE:
        fields[RV_FIELD_NAME] = intern_string(builder, event->sample.name);
        fields[RV_FIELD_VALUE] = event->sample.weight;
        fields[RV_FIELD_DURATION] = event->sample.cpu_ns;
        fields[RV_FIELD_KIND] =
            intern_string(builder, event->sample.in_guest ? RV_KIND_GUEST : NULL);
        fields[RV_FIELD_CGROUP] = intern_string(builder, event->sample.cgroup);
        fields[RV_FIELD_BRANCH_COUNT] = MIN(event->sample.branch_count, MAX_BRANCHES);
        return event->sample.args;
    case EVENT_LOSS:
        fields[RV_FIELD_NAME] = intern_string(builder, event->loss.reason);
        fields[RV_FIELD_VALUE] = event->loss.count;
        break;
    case EVENT_MARK:
        fields[RV_FIELD_NAME] = intern_string(builder, event->mark.name);
        fields[RV_FIELD_VALUE] = event->mark.number;
        *spare = (struct arg){.name = RV_ARG_UNIX_TIME, .value = event->mark.unix_ns};
        return (struct args){spare, 1};
    case EVENT_TRIGGER:
    case EVENT_TRIGGER_END:
        fields[RV_FIELD_NAME] = intern_string(builder, event->trigger.name);
        fields[RV_FIELD_VALUE] = event->trigger.index;
        fields[RV_FIELD_KIND] = intern_string(builder, event->trigger.kind);
        fields[RV_FIELD_LEAD] = event->trigger.lead_ns;
        fields[RV_FIELD_GOROUTINE] = event->trigger.goroutine;
        return event->trigger.args;
    case EVENT_STINT:
        fields[RV_FIELD_VALUE] = event->stint.trigger;
        fields[RV_FIELD_GOROUTINE] = event->stint.goroutine;
        fields[RV_FIELD_LEAD] = event->stint.lead_ns;
        fields[RV_FIELD_STATE] = event->stint.state;
        break;
    case EVENT_WAKE:
    case EVENT_BLOCKER:
        fill_waker(builder, event->wake.waker, fields);
        fields[RV_FIELD_LEAD] = event->wake.lead_ns;
        break;
    case EVENT_WAIT_OBJECT:
        fields[RV_FIELD_NAME] = intern_string(builder, event->object.syscall);
        fields[RV_FIELD_KIND] = intern_string(builder, waited_on_name(event->object.waited_on));
        fields[RV_FIELD_OBJECT] = intern_string(builder, event->object.name);
        fields[RV_FIELD_VALUE] = event->object.timeout_ns;
        break;
    case EVENT_DELAY:
        fill_waker(builder, event->delay.blocker, fields);
        fields[RV_FIELD_KIND] = intern_string(builder, waited_on_name(event->delay.waited_on));
        fields[RV_FIELD_OBJECT] = intern_string(builder, event->delay.object);
        fields[RV_FIELD_LEAD] = event->delay.lead_ns;
        fields[RV_FIELD_DURATION] = event->dur_ns;
        break;
    default:
        break;
    }
    return (struct args){0};
}

/* Only the first `count` fields can be set. */
static void add_row(struct chunk_builder *builder, enum event_type type, const uint64_t *fields,
                    unsigned count)
{
    uint8_t values[RV_FIELD_COUNT * 10], *end = values;
    uint64_t mask = 0;
    for (unsigned i = 0; i < count; i++) {
        if (fields[i]) {
            mask |= 1u << i;
            end = varint_put(end, fields[i]);
        }
    }
    size_t size = (size_t)(end - values);
    struct buffer *rows = &builder->sections[RV_ROWS];
    buffer_varint(rows, type);
    buffer_varint(rows, varint_size(mask) + size);
    buffer_varint(rows, mask);
    buffer_bytes(rows, values, size);
}

static uint64_t intern_arg_text(struct chunk_builder *builder, const char *text)
{
    size_t known = builder->arg_texts.entries.count;
    uint32_t id = intern_text(&builder->arg_texts, text);
    if (id > known)
        builder->arg_text_bytes += strlen(text) + 1;
    return id - 1;
}

static void add_arg(struct chunk_builder *builder, const struct arg *arg)
{
    struct buffer *out = &builder->sections[RV_ARGS];
    buffer_varint(out, intern_string(builder, arg->name));
    if (arg->kind == ARG_TEXT) {
        buffer_varint(out, RV_ARG_TEXT);
        buffer_varint(out, intern_arg_text(builder, arg->text ?: ""));
    } else if (arg->kind == ARG_SIGNED) { /* Zigzag, so that a small negative number is short. */
        buffer_varint(out, RV_ARG_SIGNED);
        buffer_varint(out, arg->value << 1 ^ -(arg->value >> 63));
    } else {
        buffer_varint(out, RV_ARG_UNSIGNED);
        buffer_varint(out, arg->value);
    }
}

static uint32_t intern_branch_end(struct chunk_builder *builder, const struct branch_end *end)
{
    struct frame frame = {.module = end->module, .address = end->address};
    return end->module ? intern_frame(builder, &frame) + 1 : 0;
}

static void add_branch(struct chunk_builder *builder, const struct branch *branch)
{
    struct chunk_jump jump;
    jump.from = intern_branch_end(builder, &branch->from);
    jump.to = intern_branch_end(builder, &branch->to);
    uint64_t key = map_pair(jump.from, jump.to), id = map_number(&builder->jump_ids, key);
    if (!id) {
        vec_push(&builder->jumps, jump);
        map_set_number(&builder->jump_ids, key, id = builder->jumps.count);
    }
    struct buffer *out = &builder->sections[RV_BRANCHES];
    buffer_varint(out, (id - 1) << RV_BRANCH_FLAG_BITS |
                           (branch->mispredicted ? RV_BRANCH_MISPREDICTED : 0) |
                           (branch->cycles ? RV_BRANCH_HAS_CYCLES : 0) |
                           (branch->counters ? RV_BRANCH_HAS_COUNTERS : 0));
    if (branch->cycles)
        buffer_varint(out, branch->cycles);
    if (branch->counters)
        buffer_varint(out, branch->counters);
}

/* A new stack is a small step past the newest so far, and a known one is its plain id: both recur,
 * which is what the compressor needs. */
static void add_stack(struct chunk_builder *builder, uint32_t stack)
{
    bool is_new = stack > builder->newest_stack;
    buffer_varint(&builder->sections[RV_STACKS],
                  is_new ? (uint64_t)(stack - builder->newest_stack) * 2 - 1 : (uint64_t)stack * 2);
    builder->newest_stack = MAX(builder->newest_stack, stack);
}

uint32_t chunk_builder_add(struct chunk_builder *builder, const struct event *event)
{
    uint64_t step_ns = minus(event->time_ns, builder->span.end_ns);
    /* The chunk's first moment is the last of an earlier snapshot, which lacks a late sample. */
    if (event->type == EVENT_SAMPLE && event->time_ns < builder->span.start_ns &&
        builder->span.end_ns == builder->span.start_ns)
        step_ns = 1;
    builder->span.end_ns += step_ns;
    builder->event_count++;
    buffer_varint(&builder->sections[RV_TIMES], step_ns);

    uint32_t stack = event->raw_stack ? intern_stack(builder, event->raw_stack) : RV_STACK_NONE;
    add_stack(builder, stack);
    uint64_t fields[RV_FIELD_COUNT] = {
        [RV_FIELD_TID] = (uint32_t)event->tid,
        [RV_FIELD_CPU] = event->cpu,
        [RV_FIELD_PID] = (uint32_t)event->pid,
        [RV_FIELD_FLAGS] =
            (event->open_start ? RV_FLAG_OPEN_START : 0) | (event->open_end ? RV_FLAG_OPEN_END : 0),
    };
    if (event->raw_stack && raw_stack_is_too_deep(event->raw_stack))
        fields[RV_FIELD_FLAGS] |= RV_FLAG_TOO_DEEP;
    struct arg spare;
    struct args args = fill_fields(builder, event, fields, &spare);
    fields[RV_FIELD_ARG_COUNT] = MIN(args.count, MAX_ARGS);
    add_row(builder, event->type, fields,
            event->type == EVENT_STATE ? RV_FIELD_FLAGS + 1 : RV_FIELD_COUNT);
    for (uint32_t i = 0; i < fields[RV_FIELD_ARG_COUNT]; i++)
        add_arg(builder, &args.items[i]);
    for (uint32_t i = 0; i < fields[RV_FIELD_BRANCH_COUNT]; i++)
        add_branch(builder, &event->sample.branches[i]);
    return stack;
}

struct raw_stack chunk_builder_stack(const struct chunk_builder *builder, uint32_t stack,
                                     struct frame_list *frames)
{
    frames->count = 0;
    while (stack >= RV_FIRST_NODE) {
        struct chunk_node node = builder->nodes.items[stack - RV_FIRST_NODE];
        struct chunk_frame frame = builder->frames.items[node.frame];
        vec_push(frames,
                 (struct frame){builder->modules.items[frame.module].module, frame.address, 0});
        stack = node.parent;
    }
    return (struct raw_stack){frames->items, (uint32_t)frames->count, stack == RV_STACK_ROOT};
}

void chunk_builder_restack(struct chunk_builder *builder,
                           void (*change)(void *context, struct frame *frame, uint64_t time_ns),
                           void *context)
{
    struct buffer old = builder->sections[RV_STACKS];
    builder->sections[RV_STACKS] = (struct buffer){0};
    builder->newest_stack = 0;
    struct cursor times =
        cursor_over(builder->sections[RV_TIMES].items, builder->sections[RV_TIMES].count);
    struct cursor stacks = cursor_over(old.items, old.count);
    struct frame_list frames = {0};
    uint32_t newest = 0;
    for (uint64_t time_ns = builder->span.start_ns; stacks.left;) {
        time_ns += cursor_varint(&times);
        uint64_t code = cursor_varint(&stacks);
        uint32_t stack = (uint32_t)(code % 2 ? newest + (code + 1) / 2 : code / 2);
        newest = MAX(newest, stack);
        if (stack >= RV_FIRST_NODE) {
            struct raw_stack raw = chunk_builder_stack(builder, stack, &frames);
            vec_each (frame, &frames)
                change(context, frame, time_ns);
            stack = intern_stack(builder, &raw);
        }
        add_stack(builder, stack);
    }
    vec_free(&frames);
    vec_free(&old);
}

size_t chunk_builder_memory(const struct chunk_builder *builder)
{
    size_t size = builder->arg_text_bytes;
    for (unsigned tag = RV_STRINGS; tag < RV_SECTION_END; tag++)
        size += builder->sections[tag].count;
    /* Hash maps are between a quarter and half full. */
    size_t entry = 3 * sizeof(struct map_entry);
    return size + builder->arg_texts.entries.count * (sizeof(struct interned) + entry) +
           builder->jumps.count * (sizeof(struct chunk_jump) + entry) +
           builder->frames.count * (sizeof(struct chunk_frame) + entry) +
           builder->nodes.count * (sizeof(struct chunk_node) + entry);
}
