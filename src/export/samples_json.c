#include "export/samples_json.h"

#include "analysis/call_tree.h"
#include "analysis/hot_lines.h"
#include "export/json_parts.h"

#define MAX_TREE_ROWS 10000
#define MAX_BRANCH_ROWS 1000
#define FUNCTIONS_PER_EVENT 20

static void put_total(struct json *json, struct sample_total total)
{
    json_number(json, "samples", total.samples);
    json_number(json, "weight", total.weight);
    json_number(json, "sampled_ns", total.cpu_ns);
}

static void put_functions(struct json *json, const struct profile *profile,
                          const struct catalog *catalog, size_t max_rows)
{
    struct function_list functions = profile_functions(profile, catalog, false);
    functions.count = MIN(functions.count, max_rows);
    json_open(json, "functions", '[');
    vec_each (row, &functions) {
        json_begin_function(json, catalog, row->function);
        json_number(json, "self_ns", row->self.cpu_ns);
        json_number(json, "total_ns", row->total.cpu_ns);
        json_number(json, "self_samples", row->self.samples);
        json_number(json, "total_samples", row->total.samples);
        json_number(json, "self_weight", row->self.weight);
        json_number(json, "total_weight", row->total.weight);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&functions);
}

void json_events(struct json *json, const struct report *report)
{
    json_open(json, "events", '[');
    vec_each (profile, &report->summary.profiles) {
        json_open(json, NULL, '{');
        json_string(json, "name", profile->event);
        put_total(json, profile->total);
        json_number(json, "guest_samples", profile->guest_samples);
        put_functions(json, profile, report->catalog, FUNCTIONS_PER_EVENT);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_hot_lines(struct json *json, const struct profile *profile,
                          const struct catalog *catalog)
{
    struct tallies lines = profile_hot_lines(profile, catalog);
    json_open(json, "lines", '[');
    vec_each (row, &lines) {
        const struct source_line *line = stack_line(catalog, (uint32_t)row->key);
        json_begin_function(json, catalog, catalog->stacks.items[row->key].function);
        json_string(json, "file", line->file);
        json_number(json, "line", line->number);
        put_total(json, row->total);
        json_close(json, '}');
    }
    json_close(json, ']');
    tallies_free(&lines);
}

void json_functions(struct json *json, const struct report *report)
{
    put_functions(json, report->summary.main, report->catalog, SIZE_MAX);
    if (report->input->lines)
        put_hot_lines(json, report->summary.main, report->catalog);
}

/* A flat list, because JSON parsers limit nesting and stacks can be thousands deep. */
void json_call_tree(struct json *json, const struct report *report, const struct summary *summary,
                    bool with_blocked)
{
    struct tree_rows rows =
        call_tree(summary, report->catalog,
                  (struct tree_options){.with_blocked = with_blocked, .max_rows = MAX_TREE_ROWS});
    bool is_timed = with_blocked || summary->main->is_timed;
    json_open(json, "call_tree", '[');
    vec_each (row, &rows) {
        json_begin_function(json, report->catalog,
                            report->catalog->stacks.items[row->first].function);
        json_number(json, "depth", row->depth);
        json_number(json, "self_ns", is_timed ? row->self : 0);
        json_number(json, "total_ns", is_timed ? row->total : 0);
        if (!is_timed) {
            json_number(json, "self_weight", row->self);
            json_number(json, "total_weight", row->total);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&rows);
}

void json_groups(struct json *json, const struct report *report)
{
    if (!report->by)
        return;
    json_string(json, "by", grouping_name(report->by));
    json_open(json, "groups", '[');
    vec_each (group, &report->groups) {
        json_open(json, NULL, '{');
        json_string(json, "name", group->name);
        put_total(json, group->total);
        if (report->by == BY_PROCESS || report->by == BY_THREAD) {
            json_signed(json, "pid", group->pid);
            if (report->by == BY_THREAD)
                json_signed(json, "tid", group->tid);
            else
                json_number(json, "threads", group->threads);
            json_states(json, group->state_ns);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

void json_vm_exits(struct json *json, const struct report *report)
{
    if (!report->summary.vm_exits.totals.count)
        return;
    struct vm_exit_list exits = vm_exits_ranked(&report->summary.vm_exits);
    json_open(json, "vm_exits", '[');
    vec_each (exit, &exits) {
        json_open(json, NULL, '{');
        json_string(json, "reason", exit->reason);
        json_number(json, "count", exit->count);
        json_number(json, "ended", exit->ended);
        json_number(json, "total_ns", exit->total_ns);
        json_number(json, "longest_ns", exit->longest_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&exits);
}

/* Frees the list. */
static void put_branch_list(struct json *json, const char *key, const struct catalog *catalog,
                            struct branch_list list)
{
    list.count = MIN(list.count, MAX_BRANCH_ROWS);
    json_open(json, key, '[');
    vec_each (branch, &list) {
        json_open(json, NULL, '{');
        json_branch_end(json, "from", catalog, &branch->from);
        json_branch_end(json, "to", catalog, &branch->to);
        json_number(json, "count", branch->count);
        json_number(json, "mispredicted", branch->mispredicted);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&list);
}

void json_branches(struct json *json, const struct report *report)
{
    const struct branches *branches = &report->summary.branches;
    if (!branches->count)
        return;
    json_open(json, "branches", '{');
    json_number(json, "count", branches->count);
    json_number(json, "mispredicted", branches->mispredicted);
    put_branch_list(json, "hot", report->catalog, branches_hot(branches, report->catalog));
    put_branch_list(json, "most_mispredicted", report->catalog, branches_mispredicted(branches));
    json_close(json, '}');
}
