#include "report/print.h"
#include "event/trigger.h"
#include "report/triggers/triggers.h"

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct triggers *triggers = value;
    vec_each (explanation, &triggers->explained)
        print_explanation(out, about, explanation, triggers->explained.rows);
    if (triggers->explained.count == MAX_EXPLANATIONS && triggers->all.count > MAX_EXPLANATIONS)
        fprintf(out, "\nThose are the %d longest of %s triggers; report --json lists them all.\n",
                MAX_EXPLANATIONS, format_count(triggers->all.count).text);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    json_each (json, "triggers", row, &((const struct triggers *)value)->all) {
        const struct event *trigger = row->trigger;
        json_number(json, "time_ns", trigger->time_ns);
        json_number(json, "start_ns", trigger_span(trigger).start_ns);
        json_number(json, "end_ns", trigger_span(trigger).end_ns);
        json_signed(json, "pid", trigger->pid);
        json_signed(json, "tid", trigger->tid);
        json_trigger(json, about->catalog, trigger);
        json_open_ends(json, trigger);
        if (row->explanation) {
            json_explanation(json, about, row->explanation);
            json_wakers(json, "woken_by", &row->explanation->wakers);
        }
    }
}

const struct printer triggers_printer = {print, put, print};
