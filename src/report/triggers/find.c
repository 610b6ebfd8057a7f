#include "report/find.h"
#include "event/trigger.h"
#include "report/triggers/triggers.h"

static void plan(void *value, struct analysis *analysis)
{
    struct explanations *explained = &((struct triggers *)value)->explained;
    struct event_list longest = totals_longest_triggers(
        analysis->whole, analysis->range, analysis->options.triggers_from_ns, MAX_EXPLANATIONS);
    vec_each (trigger, &longest)
        vec_push(explained, (struct explanation){.trigger = *trigger});
    vec_free(&longest);
    explained->rows = explained->count > 2 && analysis->options.form != REPORT_BRIEF ? 3 : 6;
    explanations_plan(explained, analysis);
    analysis->explains_trigger = explained->count;
    analysis->has_answer |= explained->count > 0;
}

static void find(void *value, struct analysis *analysis)
{
    struct triggers *triggers = value;
    explanations_find(&triggers->explained, analysis);
    vec_each (trigger, &analysis->totals->triggers) {
        struct trigger_row row = {.trigger = trigger};
        vec_each (explanation, &triggers->explained)
            if (!row.explanation &&
                trigger_span(&explanation->trigger).start_ns == trigger_span(trigger).start_ns &&
                trigger_key(&explanation->trigger) == trigger_key(trigger))
                row.explanation = explanation;
        vec_push(&triggers->all, row);
    }
}

static void release(void *value)
{
    struct triggers *triggers = value;
    vec_free(&triggers->all);
    explanations_free(&triggers->explained);
}

const struct finder triggers_finder = {sizeof(struct triggers), .plan = plan, find, release};
