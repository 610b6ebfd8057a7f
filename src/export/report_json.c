#include "export/report_json.h"

#include "analysis/call_tree.h"
#include "event/trigger.h"
#include "export/json_parts.h"

#define MAX_TREE_ROWS 10000

static void put_recording(struct json *json, const struct report *report)
{
    const struct recording_info *info = &report->input->info;
    json_string(json, "target", info->target);
    json_number(json, "pid", info->target_pid);
    if (info->outcome)
        json_number(json, strcmp(info->outcome, "killed") == 0 ? "signal" : "exit_status",
                    info->outcome_code);
    json_string(json, "clock", info->clock);
    json_number(json, "start_ns", report->range.start_ns);
    json_number(json, "end_ns", report->range.end_ns);
    json_number(json, "start_unix_ns", clock_to_other(info->wall, report->range.start_ns));
    json_number(json, "began_ns", info->began_ns);
    json_string(json, "history_dropped_by", info->dropped_by);
    json_string(json, "event", info->sample_event);
    json_number(json, "sample_hz", info->sample_hz);
    json_bool(json, "kernel_sampled", info->samples_kernel);

    json_open(json, "machine", '{');
    json_string(json, "host", info->host);
    json_string(json, "kernel", info->kernel);
    json_string(json, "architecture", info->architecture);
    json_string(json, "cpu_model", info->cpu_model);
    json_number(json, "cpus", info->cpu_count);
    json_close(json, '}');
}

static void put_states(struct json *json, const uint64_t *state_ns)
{
    json_number(json, "running_ns", state_ns[THREAD_RUNNING]);
    json_number(json, "preempted_ns", state_ns[THREAD_PREEMPTED]);
    json_number(json, "blocked_ns", state_ns[THREAD_BLOCKED]);
}

static void put_threads(struct json *json, const struct report *report)
{
    struct thread_list threads = summary_threads(&report->summary);
    json_open(json, "threads", '[');
    vec_each (total, &threads) {
        const struct thread *thread = &report->catalog->threads.items[total->thread];
        json_open(json, NULL, '{');
        json_signed(json, "pid", thread->pid);
        json_signed(json, "tid", thread->tid);
        json_string(json, "name", thread->name);
        json_string(json, "process", thread->process_name);
        put_states(json, total->state_ns);
        json_number(json, "samples", total->samples);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&threads);
}

static void begin_function(struct json *json, const struct catalog *catalog, uint32_t id)
{
    const struct function *function = &catalog->functions.items[id];
    json_open(json, NULL, '{');
    json_string(json, "name", function->name);
    json_string(json, "module", catalog->modules.items[function->module].path);
}

static void put_functions(struct json *json, const struct report *report)
{
    struct function_list functions = summary_functions(&report->summary, report->catalog);
    json_open(json, "functions", '[');
    vec_each (total, &functions) {
        begin_function(json, report->catalog, total->function);
        json_number(json, "self_ns", total->self_ns);
        json_number(json, "total_ns", total->total_ns);
        json_number(json, "self_samples", total->self_samples);
        json_number(json, "total_samples", total->total_samples);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&functions);
}

/* A flat list, because JSON parsers limit nesting and stacks can be thousands deep. */
static void put_tree(struct json *json, const struct report *report, const struct summary *summary,
                     bool with_blocked)
{
    struct tree_rows rows =
        call_tree(summary, report->catalog,
                  (struct tree_options){.with_blocked = with_blocked, .max_rows = MAX_TREE_ROWS});
    json_open(json, "call_tree", '[');
    vec_each (row, &rows) {
        begin_function(json, report->catalog, report->catalog->stacks.items[row->first].function);
        json_number(json, "depth", row->depth);
        json_number(json, "self_ns", row->self_ns);
        json_number(json, "total_ns", row->total_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&rows);
}

static void put_waits(struct json *json, const struct report *report)
{
    struct wait_list sites = summary_waits(&report->summary, report->catalog);
    struct stack_path path = {0};
    json_open(json, "blocked", '[');
    vec_each (site, &sites) {
        json_open(json, NULL, '{');
        json_stack(json, report->catalog, site->stack, &path);
        json_number(json, "total_ns", site->total.blocked_ns);
        json_number(json, "count", site->total.blocks);
        json_number(json, "longest_ns", site->total.longest_block_ns);
        json_signed(json, "longest_tid",
                    report->catalog->threads.items[site->total.longest_block_thread].tid);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&path);
    vec_free(&sites);
}

static void put_marks(struct json *json, const struct report *report)
{
    json_open(json, "marks", '[');
    vec_each (mark, &report->summary.marks) {
        json_open(json, NULL, '{');
        json_number(json, "time_ns", mark->time_ns);
        json_mark(json, mark);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_triggers(struct json *json, const struct report *report)
{
    struct stack_path path = {0};
    json_open(json, "triggers", '[');
    vec_each (trigger, &report->summary.triggers) {
        json_open(json, NULL, '{');
        json_number(json, "time_ns", trigger->time_ns);
        json_number(json, "start_ns", trigger_span(trigger).start_ns);
        json_number(json, "end_ns", trigger_span(trigger).end_ns);
        json_signed(json, "pid", trigger->pid);
        json_signed(json, "tid", trigger->tid);
        json_trigger(json, report->catalog, trigger, &path);
        json_open_ends(json, trigger);
        vec_each (explanation, &report->explanations) {
            if (explanation->trigger.time_ns == trigger->time_ns &&
                trigger_key(&explanation->trigger) == trigger_key(trigger)) {
                put_states(json, explanation->state_ns);
                put_tree(json, report, &explanation->summary, true);
                break;
            }
        }
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&path);
}

static void put_growths(struct json *json, const char *key, const struct report *report,
                        const struct growth_list *growths)
{
    struct stack_path path = {0};
    json_open(json, key, '[');
    vec_each (growth, growths) {
        begin_function(json, report->catalog,
                       report->catalog->stacks.items[growth->stack].function);
        json_number(json, "growth_ns", growth_ns(growth));
        json_number(json, "range_ns", growth->range_ns);
        json_number(json, "usual_ns", growth->usual_ns);
        json_stack(json, report->catalog, growth->stack, &path);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&path);
}

static void put_comparison(struct json *json, const struct report *report)
{
    const struct comparison *comparison = &report->comparison;
    uint64_t usual_ns[THREAD_STATE_END];
    for (unsigned state = 0; state < THREAD_STATE_END; state++)
        usual_ns[state] = comparison->states[state].usual_ns;
    json_open(json, "comparison", '{');
    json_number(json, "rest_ns", comparison->rest_ns);
    put_growths(json, "functions", report, &comparison->functions);
    put_growths(json, "waits", report, &comparison->waits);
    json_open(json, "usual", '{');
    put_states(json, usual_ns);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_losses(struct json *json, const struct report *report)
{
    const struct summary *summary = &report->summary;
    json_number(json, "samples", summary->samples);
    json_number(json, "complete_samples",
                summary->samples - summary_cut_samples(summary, report->catalog));
    json_number(json, "sampled_ns", summary->sampled_ns);
    json_number(json, "unsampled_ns", summary_unsampled_ns(summary, report->input->info.sample_hz));
    json_open(json, "loss", '[');
    vec_each (loss, &summary->losses) {
        json_open(json, NULL, '{');
        json_string(json, "reason", loss->reason);
        json_number(json, "count", loss->count);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_texts(struct json *json, const char *key, char *const *texts, size_t count)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        json_string(json, NULL, texts[i]);
    json_close(json, ']');
}

void report_print_json(const struct report *report, FILE *out)
{
    struct json json = {.out = out};
    const struct input *input = report->input;
    json_open(&json, NULL, '{');
    put_recording(&json, report);
    put_losses(&json, report);
    put_texts(&json, "notes", input->info.notes.items, input->info.notes.count);
    put_texts(&json, "warnings", input->warnings.items, input->warnings.count);
    put_marks(&json, report);
    put_triggers(&json, report);
    if (report->is_compared)
        put_comparison(&json, report);
    put_threads(&json, report);
    put_functions(&json, report);
    put_tree(&json, report, &report->summary, false);
    put_waits(&json, report);
    json_close(&json, '}');
    json_end_line(&json);
}
