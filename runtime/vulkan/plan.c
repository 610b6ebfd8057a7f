#include "plan.h"

#include "loss.h"

void plan_clear(struct plan *plan)
{
    plan->batches.count = plan->runs.count = plan->steps.count = plan->scripts.count = 0;
    plan->result_count = plan->missing = 0;
    plan->needs_resets = plan->has_failed = false;
}

void plan_free(struct plan *plan)
{
    free(plan->batches.items);
    free(plan->runs.items);
    free(plan->steps.items);
    free(plan->scripts.items);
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
    struct run run = {last_batch(plan)->buffer_count, plan->steps.count, plan->scripts.count};
    plan->has_failed |= !list_push(&plan->runs, run);
    plan->repeatable.count = 0;
}

static struct repeatable *earlier_run(const struct plan *plan, const struct script *script)
{
    for (uint32_t i = 0; script->is_simultaneous && i < plan->repeatable.count; i++)
        if (plan->repeatable.items[i].script == script)
            return &plan->repeatable.items[i];
    return NULL;
}

static bool repeats(const struct plan *plan, const struct script *script)
{
    if (earlier_run(plan, script))
        return true;
    for (uint32_t i = 0; i < script->marks.count; i++)
        if (script->marks.items[i].callee && repeats(plan, script->marks.items[i].callee))
            return true;
    return false;
}

static void note_repeatable(struct plan *plan, const struct script *script, uint32_t first_step)
{
    struct repeatable latest = {script, first_step, plan->steps.count};
    struct repeatable *earlier = earlier_run(plan, script);
    if (!earlier) {
        plan->has_failed |= !list_push(&plan->repeatable, latest);
        return;
    }
    for (uint32_t i = earlier->first_step; i < earlier->steps_end; i++)
        plan->steps.items[i].loss = plan->steps.items[i].loss ?: LOSS_RUN_AGAIN;
    *earlier = latest;
}

static void add_script(struct plan *plan, struct script *script)
{
    uint32_t first_step = plan->steps.count;
    plan->missing += script->missing;
    for (uint32_t i = 0; i < script->marks.count && !plan->has_failed; i++) {
        const struct mark *mark = &script->marks.items[i];
        struct step step = {mark, script_name(script, mark), mark->loss, NO_RESULT};
        if (mark->callee)
            add_script(plan, mark->callee);
        else
            plan->has_failed |= !list_push(&plan->steps, step);
    }
    if (!script->blocks)
        return;
    plan->has_failed |= !list_push(&plan->scripts, script);
    plan->needs_resets |= !script->resets_itself;
    if (script->is_simultaneous)
        note_repeatable(plan, script, first_step);
}

void plan_add_buffer(struct plan *plan, struct script *script)
{
    if (plan->has_failed)
        return;
    if (script && plan->repeatable.count && !script->resumes && repeats(plan, script))
        end_run(plan);
    if (script)
        add_script(plan, script);
    else
        plan->missing++;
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
