#include "export/report_json.h"

#include "event/trigger.h"
#include "export/json_parts.h"
#include "export/samples_json.h"
#include "export/slices_json.h"
#include "export/traced_modules.h"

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
    json_string(json, "event", report->summary.main->total.samples ? report->summary.main->event : report->input->only_event ?: info->sample_event);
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
        json_states(json, total->state_ns);
        json_number(json, "samples", total->samples);
        if (report->summary.has_instructions)
            json_number(json, "instructions", total->instructions);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&threads);
}

static void put_wakers(struct json *json, struct waker_span wakers)
{
    if (!wakers.count)
        return;
    json_open(json, "woken_by", '[');
    for (const struct waker_total *total = wakers.items; wakers.count--; total++) {
        json_open(json, NULL, '{');
        json_signed(json, "tid", total->waker.tid);
        json_string(json, "name", total->waker.name);
        json_number(json, "count", total->count);
        json_number(json, "blocked_ns", total->blocked_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_waits(struct json *json, const struct report *report)
{
    struct wait_list sites = summary_waits(&report->summary, report->catalog);
    struct stack_path path = {0};
    struct wakes wakers = wakes_by_site(&report->summary.wakers, report->catalog);
    json_open(json, "blocked", '[');
    vec_each (site, &sites) {
        json_open(json, NULL, '{');
        json_stack(json, report->catalog, site->stack, &path);
        json_number(json, "total_ns", site->total.blocked_ns);
        json_number(json, "count", site->total.blocks);
        json_number(json, "longest_ns", site->total.longest_block_ns);
        json_signed(json, "longest_tid",
                    report->catalog->threads.items[site->total.longest_block_thread].tid);
        put_wakers(json, wakes_at(&wakers, site->stack));
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&path);
    wakes_free(&wakers);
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
                json_states(json, explanation->state_ns);
                json_explained_slices(json, report, explanation);
                json_call_tree(json, report, &explanation->summary, true);
                struct wakes wakers = wakes_overall(&explanation->summary.wakers);
                put_wakers(json, wakes_at(&wakers, 0));
                wakes_free(&wakers);
                break;
            }
        }
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&path);
}

static void put_growths(struct json *json, const char *key, const struct report *report,
                        const struct growth_list *growths, bool is_timed)
{
    struct stack_path path = {0};
    json_open(json, key, '[');
    vec_each (growth, growths) {
        json_begin_function(json, report->catalog,
                            report->catalog->stacks.items[growth->stack].function);
        json_number(json, is_timed ? "growth_ns" : "growth_weight", growth_ns(growth));
        json_number(json, is_timed ? "range_ns" : "range_weight", growth->range_ns);
        json_number(json, is_timed ? "usual_ns" : "usual_weight", growth->usual_ns);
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
    put_growths(json, "functions", report, &comparison->functions, report->summary.main->is_timed);
    put_growths(json, "waits", report, &comparison->waits, true);
    json_open(json, "usual", '{');
    json_states(json, usual_ns);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_unsampled(struct json *json, const struct summary *summary)
{
    uint64_t total_ns = 0;
    json_open(json, "unsampled_ns_by_cause", '{');
    for (enum unsampled_cause cause = 0; cause < UNSAMPLED_CAUSE_END; cause++) {
        json_number(json, unsampled_cause_name(cause), summary->unsampled_ns[cause]);
        total_ns += summary->unsampled_ns[cause];
    }
    json_close(json, '}');
    json_number(json, "unsampled_ns", total_ns);
}

static void put_losses(struct json *json, const struct report *report)
{
    const struct summary *summary = &report->summary;
    json_number(json, "samples", summary->samples);
    uint64_t complete = summary->samples;
    vec_each (profile, &summary->profiles)
        complete -= profile_cut_samples(profile, report->catalog);
    json_number(json, "complete_samples", complete);
    json_number(json, "sampled_ns", summary->sampled_ns);
    put_unsampled(json, summary);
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
    json_events(&json, report);
    json_groups(&json, report);
    json_vm_exits(&json, report);
    json_branches(&json, report);
    json_slices(&json, report);
    json_traced_modules(&json, &input->info);
    put_threads(&json, report);
    json_functions(&json, report);
    json_call_tree(&json, report, &report->summary, false);
    put_waits(&json, report);
    json_close(&json, '}');
    json_end_line(&json);
}
