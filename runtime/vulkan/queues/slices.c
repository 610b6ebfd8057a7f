#include "queues/slices.h"

#include <string.h>

#include "loss.h"

/* The name follows it. */
struct payload {
    const char *type;
    uint32_t buffer_count, groups[3];
    bool is_continued;
};

static void describe(struct rearview_gpu_fields *fields, const void *bytes)
{
    const struct payload *payload = bytes;
    const uint32_t *groups = payload->groups;
    const char *name = (const char *)(payload + 1);
    rearview_gpu_name_slice(fields, name);
    if (*name)
        rearview_gpu_print(fields, "%s", name);
    if (payload->type)
        rearview_gpu_field(fields, "type", "%s", payload->type);
    if (payload->buffer_count)
        rearview_gpu_field(fields, "command_buffers", "%u", payload->buffer_count);
    if (groups[0])
        rearview_gpu_field(fields, "groups", "%ux%ux%u", groups[0], groups[1], groups[2]);
    if (payload->is_continued)
        rearview_gpu_field(fields, "continued", "%d", 1);
}

struct range {
    struct rearview_gpu_tracepoint begin, end;
};

#define RANGE(word)                                                                               \
    {                                                                                             \
        {.name = "begin_" word, .kind = REARVIEW_GPU_BEGIN, .range = word, .describe = describe}, \
            {.name = "end_" word, .kind = REARVIEW_GPU_END, .range = word},                       \
    }

static const struct range submit_range = RANGE("submit"), label_range = RANGE("label");
static const struct range work_ranges[] = {
    [WORK_PASS] = RANGE("pass"),
    [WORK_DISPATCH] = RANGE("dispatch"),
    [WORK_TRANSFER] = RANGE("transfer"),
};

/* The way through one batch. */
struct walk {
    struct queue *queue;
    const char *loss; /* Of the whole batch. */
    uint32_t result;  /* Of the last timestamp. */

    const struct range *work; /* That which is open and shown, or NULL. */
    uint32_t outer_labels;    /* How many of the open labels began before it. */
    uint32_t late_ends;       /* Of labels that began before it and ended within it. */

    const char *tallied; /* Losses are sent a reason at a time. */
    uint64_t tally;
};

static void lose(struct walk *walk, const char *reason, uint64_t count)
{
    if (reason != walk->tallied && walk->tally) {
        if (*walk->tallied)
            rearview_gpu_lose(walk->queue->context, walk->tally, walk->tallied);
        walk->tally = 0;
    }
    walk->tallied = reason;
    walk->tally += count;
}

static void begin(struct walk *walk, const struct range *range, struct payload facts,
                  const char *name)
{
    if (walk->loss) {
        lose(walk, walk->loss, !facts.is_continued);
        return;
    }
    size_t size = strlen(name) + 1;
    struct payload *payload =
        rearview_gpu_append(walk->queue->trace, &walk->result, &range->begin, sizeof facts + size);
    if (!payload)
        return;
    *payload = facts;
    payload->type = range == &submit_range ? NULL : range->begin.range;
    memcpy(payload + 1, name, size);
}

static void end(struct walk *walk, const struct range *range)
{
    if (!walk->loss)
        rearview_gpu_append(walk->queue->trace, &walk->result, &range->end, 0);
}

static void begin_labels(struct walk *walk, struct label_stack *stack, uint32_t from)
{
    for (struct label *label = stack->items + from; label < stack->items + stack->count; label++) {
        if (!label->is_hidden)
            begin(walk, &label_range, (struct payload){.is_continued = label->was_shown},
                  label->name);
        label->was_shown = true;
    }
}

static void end_labels(struct walk *walk, const struct label_stack *stack, uint32_t from)
{
    for (uint32_t i = from; i < stack->count; i++)
        if (!stack->items[i].is_hidden)
            end(walk, &label_range);
}

/* Those that end with the very next steps have nothing left to show. */
static void continue_labels(struct walk *walk, uint32_t from, const struct step *next,
                            const struct step *past)
{
    struct label_stack *labels = &walk->queue->buffer_labels;
    uint32_t left = labels->excess ? 0 : labels->count;
    for (; left > from && next < past && next->mark->kind == MARK_LABEL_END; next++)
        labels->items[--left].is_hidden = true;
    begin_labels(walk, labels, from);
}

/* Work is shown only if both its ends have times. */
static const char *work_loss(const struct step *first, const struct step *past)
{
    if (first->loss)
        return first->loss;
    const struct step *step = first + 1;
    while (step < past && step->mark->kind != MARK_WORK_BEGIN && step->mark->kind != MARK_WORK_END)
        step++;
    return step < past && step->mark->kind == MARK_WORK_END ? step->loss : LOSS_UNKNOWN_END;
}

static void begin_work(struct walk *walk, const struct step *step, const struct step *past)
{
    const char *loss = work_loss(step, past);
    if (loss) {
        lose(walk, loss, 1);
        return;
    }
    struct payload facts = {0};
    memcpy(facts.groups, step->mark->groups, sizeof facts.groups);
    walk->work = &work_ranges[step->mark->type];
    walk->outer_labels = walk->queue->buffer_labels.count;
    begin(walk, walk->work, facts, step->name);
}

static void end_work(struct walk *walk, const struct step *step, const struct step *past)
{
    struct label_stack *labels = &walk->queue->buffer_labels;
    if (!walk->work)
        return;
    end_labels(walk, labels, walk->outer_labels);
    end(walk, walk->work);
    walk->work = NULL;
    for (; walk->late_ends; walk->late_ends--)
        end(walk, &label_range);
    continue_labels(walk, walk->outer_labels, step + 1, past);
}

static void begin_label(struct walk *walk, const struct step *step)
{
    struct label_stack *labels = &walk->queue->buffer_labels;
    struct label *label = label_stack_push(labels, step->name);
    if (label)
        label->is_hidden = step->loss;
    if (!label || step->loss)
        lose(walk, step->loss ?: LOSS_DEEP_LABELS, 1);
    else
        begin_labels(walk, labels, labels->count - 1);
}

static void end_label(struct walk *walk, const struct step *step)
{
    struct label_stack *labels = &walk->queue->buffer_labels;
    const struct label *label = label_stack_pop(labels);
    if (!label)
        return;
    bool is_late = walk->work && labels->count < walk->outer_labels;
    walk->outer_labels -= is_late;
    if (label->is_hidden)
        return;
    if (is_late) {
        walk->late_ends++;
        return;
    }
    if (step->loss) /* Its slice stops short, at the last time that is known. */
        lose(walk, step->loss, 1);
    end(walk, &label_range);
}

static void take_step(struct walk *walk, const struct step *step, const struct step *past)
{
    if (step->result != NO_RESULT)
        walk->result = step->result;
    switch (step->mark->kind) {
    case MARK_WORK_BEGIN:
        begin_work(walk, step, past);
        break;
    case MARK_WORK_END:
        end_work(walk, step, past);
        break;
    case MARK_LABEL_BEGIN:
        begin_label(walk, step);
        break;
    case MARK_LABEL_END:
        end_label(walk, step);
        break;
    case MARK_LABEL_INSERT:
        begin_label(walk, step);
        end_label(walk, step);
        break;
    case MARK_CALL:
        break;
    }
}

static void walk_batch(struct walk *walk, const struct batch *batch)
{
    struct queue *queue = walk->queue;
    const struct step *steps = queue->plan.steps.items;
    walk->result = batch->begin_result;
    begin(walk, &submit_range, (struct payload){.buffer_count = batch->buffer_count}, "");
    begin_labels(walk, &queue->queue_labels, 0);
    continue_labels(walk, 0, steps + batch->first_step, steps + batch->steps_end);
    for (uint32_t i = batch->first_step; i < batch->steps_end; i++)
        take_step(walk, &steps[i], steps + batch->steps_end);
    walk->result = batch->end_result;
    end_labels(walk, &queue->buffer_labels, 0);
    end_labels(walk, &queue->queue_labels, 0);
    end(walk, &submit_range);
}

void slices_send(struct queue *queue, struct submission *submission, const char *loss,
                 uint64_t flow)
{
    const struct plan *plan = &queue->plan;
    struct walk walk = {.queue = queue};
    uint32_t frame = queue->device->frame;
    if (queue->frame != frame)
        rearview_gpu_set_frame(queue->context, queue->frame = frame);

    uint32_t left = 0;
    for (uint32_t i = 0; i < plan->batches.count; i++)
        left += batch_is_wrapped(&plan->batches.items[i]);
    for (uint32_t i = 0; i < plan->batches.count; i++) {
        const struct batch *batch = &plan->batches.items[i];
        if (!batch->buffer_count)
            continue;
        walk.loss = batch->loss ?: loss;
        walk_batch(&walk, batch);
        if (!walk.loss)
            rearview_gpu_flush(queue->trace, submission, flow,
                               --left ? 0 : REARVIEW_GPU_DELETE_FLUSH_DATA);
    }
    lose(&walk, LOSS_MEMORY, plan->missing);
    lose(&walk, NULL, 0);
    rearview_gpu_process(queue->context, false);
}
