#include "queues/plan.h"

#include "loss.h"

void plan_clear(struct plan *plan)
{
    plan->batches.count = plan->runs.count = plan->steps.count = plan->logs.count = 0;
    plan->result_count = plan->missing = plan->reset_batch_count = 0;
    plan->needs_resets = plan->has_failed = false;
}

void plan_free(struct plan *plan)
{
    free(plan->batches.items);
    free(plan->runs.items);
    free(plan->steps.items);
    free(plan->logs.items);
    free(plan->repeatable.items);
}

static struct batch *last_batch(const struct plan *plan)
{
    return &plan->batches.items[plan->batches.count - 1];
}

void plan_begin_batch(struct plan *plan, const char *loss)
{
    struct batch batch = {
        .first_run = plan->runs.count, .first_step = plan->steps.count, .loss = loss};
    plan->has_failed |= !list_push(&plan->batches, batch);
    plan->repeatable.count = 0;
}

static void end_run(struct plan *plan)
{
    struct run run = {last_batch(plan)->buffer_count, plan->steps.count, plan->logs.count};
    plan->has_failed |= !list_push(&plan->runs, run);
    plan->repeatable.count = 0;
}

static struct repeatable *earlier_run(const struct plan *plan, const struct command_log *log)
{
    for (uint32_t i = 0; log->is_simultaneous && i < plan->repeatable.count; i++)
        if (plan->repeatable.items[i].log == log)
            return &plan->repeatable.items[i];
    return NULL;
}

static bool repeats(const struct plan *plan, const struct command_log *log)
{
    if (earlier_run(plan, log))
        return true;
    for (uint32_t i = 0; i < log->marks.count; i++)
        if (log->marks.items[i].callee && repeats(plan, log->marks.items[i].callee))
            return true;
    return false;
}

static void note_repeatable(struct plan *plan, const struct command_log *log, uint32_t first_step)
{
    struct repeatable latest = {log, first_step, plan->steps.count};
    struct repeatable *earlier = earlier_run(plan, log);
    if (!earlier) {
        plan->has_failed |= !list_push(&plan->repeatable, latest);
        return;
    }
    for (uint32_t i = earlier->first_step; i < earlier->steps_end; i++)
        plan->steps.items[i].loss = plan->steps.items[i].loss ?: LOSS_RUN_AGAIN;
    *earlier = latest;
}

static void add_log(struct plan *plan, struct command_log *log)
{
    uint32_t first_step = plan->steps.count;
    plan->missing += log->missing;
    for (uint32_t i = 0; i < log->marks.count && !plan->has_failed; i++) {
        const struct mark *mark = &log->marks.items[i];
        struct step step = {mark, command_log_name(log, mark), mark->loss, NO_RESULT};
        if (mark->callee)
            add_log(plan, mark->callee);
        else
            plan->has_failed |= !list_push(&plan->steps, step);
    }
    if (!log->blocks)
        return;
    plan->has_failed |= !list_push(&plan->logs, log);
    plan->needs_resets |= !log->resets_itself;
    if (log->is_simultaneous)
        note_repeatable(plan, log, first_step);
}

void plan_add_buffer(struct plan *plan, struct command_log *log)
{
    if (plan->has_failed)
        return;
    if (log && plan->repeatable.count && !log->resumes && repeats(plan, log))
        end_run(plan);
    if (log)
        add_log(plan, log);
    else
        plan->missing++;
    last_batch(plan)->last_query = log ? log->last_query : (struct query){0};
    last_batch(plan)->buffer_count++;
}

void plan_end_batch(struct plan *plan)
{
    if (plan->has_failed)
        return;
    end_run(plan);
    struct batch *batch = last_batch(plan);
    batch->runs_end = plan->runs.count;
    batch->steps_end = plan->steps.count;
    uint32_t first_log = batch->first_run ? plan->runs.items[batch->first_run - 1].logs_end : 0;
    batch->needs_reset_batch = batch->loss && plan->logs.count > first_log;
    plan->reset_batch_count += batch->needs_reset_batch;
    if (!batch_is_wrapped(batch))
        return;
    batch->begin_result = plan->result_count++;
    batch->end_result = plan->result_count++;
    for (uint32_t i = batch->first_step; i < batch->steps_end; i++) {
        struct step *step = &plan->steps.items[i];
        if (step->mark->query.pool && !step->loss)
            step->result = plan->result_count++;
    }
}
