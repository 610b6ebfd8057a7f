#include "report/print.h"
#include "base/import_path.h"
#include "event/trigger.h"
#include "report/causes/causes.h"
#include "report/explanation/explanation.h"
#include "report/slices/slices.h"
#include "report/usual/usual.h"

enum { DEEPEST_INDENT = 8, STACK_LINES = 3 };

static const struct {
    const char *key, *name;
} bottlenecks[BOTTLENECK_END] = {{"gpu", "GPU"}, {"display", "display"}, {"cpu", "CPU"}};

static void print_when(const struct subject *about, const struct event *trigger, FILE *out)
{
    uint64_t time_ns = trigger_span(trigger).start_ns;
    fputs("  in ", out);
    if (trigger_goroutine(trigger))
        fprintf(out, "goroutine %" PRIu64 " of ", trigger_goroutine(trigger));
    else if (trigger->trigger.goroutine)
        fputs("a goroutine of ", out);
    const struct thread *thread = &about->catalog->threads.items[trigger->thread];
    text_print(out, trigger->trigger.goroutine ? thread->process_name : thread->name, 32);
    fprintf(out, " (%d) at %s, %s\n", trigger->trigger.goroutine ? trigger->pid : trigger->tid,
            format_wall_time(clock_to_other(about->info->wall, time_ns)).text,
            format_offset(about, time_ns).text);
    if (trigger_title(trigger))
        print_line(out, "  as ", trigger_title(trigger), SCREEN_WIDTH - 5);
    struct labels labels = trigger_labels(trigger);
    for (uint32_t i = 0; i < labels.count; i++) {
        fputs("  ", out);
        int indent = 4 + (int)text_print(out, labels.items[i].name, 24);
        char *value = arg_as_text(&labels.items[i]);
        fputs(": ", out);
        print_folded(out, value, indent);
        free(value);
    }
}

static void print_call(const struct subject *about, const struct event *trigger, FILE *out)
{
    text_print(out, trigger->trigger.name, 60);
    fputs(" was called", out);
    end_header(out);
    print_when(about, trigger, out);
    uint32_t caller = about->catalog->stacks.items[trigger->stack].parent;
    if (caller > STACK_CUT) {
        fputs("  from ", out);
        print_stack(out, about->catalog, 0, caller,
                    (struct room){SCREEN_WIDTH - 7, STACK_LINES, 7});
        fputc('\n', out);
    }
    struct args args = trigger_own_args(trigger);
    for (uint32_t i = 0; i < args.count; i++) {
        fputs(i % 4 ? " " : i ? "\n       " : "  with ", out);
        text_print(out, args.items[i].name, 16);
        fprintf(out, "=%#" PRIx64 "%s", args.items[i].value, i + 1 == args.count ? "\n" : "");
    }
}

static void print_verdict(const struct gpu_verdict *verdict, uint64_t length_ns, FILE *out)
{
    fprintf(out, "  It waited on the %s for %s", bottlenecks[verdict->largest].name,
            format_duration(verdict->waited_ns[verdict->largest]).text);
    for (enum bottleneck other = 0; other < BOTTLENECK_END; other++)
        if (other != verdict->largest && verdict->waited_ns[other] > length_ns / 10)
            fprintf(out, ", on the %s for %s", bottlenecks[other].name,
                    format_duration(verdict->waited_ns[other]).text);
    fprintf(out, "; the GPU was busy for %s\n", format_duration(verdict->gpu_busy_ns).text);
}

static void print_part_calls(const struct catalog *catalog, const struct event *trigger,
                             const struct part *part, struct room room, FILE *out)
{
    const struct stack_node *first = &catalog->stacks.items[part->first];
    uint32_t own = catalog->stacks.items[trigger->stack].function;
    const struct stack_node *last = &catalog->stacks.items[part->last];
    bool is_wait_in_it = last->depth == 2 && !stack_function(catalog, part->last)->module;
    /* The heading has named the trigger's own function already. */
    bool is_named = first->depth == 1 && first->function == own && !is_wait_in_it &&
                    strstr(trigger->trigger.name, catalog->functions.items[own].name);
    if (own)
        print_calls(out, catalog, first->depth - 1 + is_named, part->last, room);
    else
        print_stack(out, catalog, part->first, part->last, room);
}

static void print_outline(const struct subject *about, const struct explanation *explanation,
                          FILE *out)
{
    const struct event *trigger = &explanation->trigger;
    vec_each (part, &explanation->outline) {
        int indent = 2 + 2 * (int)MIN(part->depth, DEEPEST_INDENT);
        struct room room = {(size_t)(SCREEN_WIDTH - 10 - indent),
                            part->dur_ns > trigger->dur_ns / 3 ? STACK_LINES : 1, 10 + indent};
        fprintf(out, "%10s%*s", format_duration(part->dur_ns).text, indent, "");
        if (part->kind == PART_CALLS) {
            print_part_calls(about->catalog, trigger, part, room, out);
        } else if (part->kind == PART_OWN_CODE) {
            text_print(out, without_import_path(stack_function(about->catalog, part->last)->name),
                       room.width - 10);
            fputs(" itself", out);
        } else {
            fputs(part->kind == PART_REST       ? "(the rest)"
                  : part->kind == PART_RUNNABLE ? "(waiting for a CPU)"
                  : about->info->samples_kernel || about->info->state_tick_ns
                      ? "(running, with no samples)"
                      : "(in the kernel, which is sampled only for root)",
                  out);
        }
        fputc('\n', out);
    }
}

static void print_unusual(const struct catalog *catalog, const struct explanation *explanation,
                          FILE *out)
{
    const struct unusual *unusual = &explanation->unusual;
    fputs("  Unusual: ", out);
    text_print(out, catalog->functions.items[unusual->function].name, 36);
    fprintf(out, " took %.0f%% of this one, and %.0f%% of the others' %s\n",
            percent(unusual->own_ns, explanation->trigger.dur_ns),
            percent(unusual->others_ns, unusual->all_others_ns),
            format_duration(unusual->all_others_ns).text);
}

static void print_crash(const struct subject *about, const struct explanation *explanation,
                        FILE *out)
{
    const struct event *trigger = &explanation->trigger;
    text_print(out, explanation->causes.summary, SCREEN_WIDTH);
    end_header(out);
    if (!trigger->stack) {
        fprintf(out, "  at %s, %s\n",
                format_wall_time(clock_to_other(about->info->wall, trigger->time_ns)).text,
                format_offset(about, trigger->time_ns).text);
        return;
    }
    print_when(about, trigger, out);
    fputs("  ", out);
    print_stack(out, about->catalog, 0, catalog_user_stack(about->catalog, trigger->stack),
                (struct room){SCREEN_WIDTH - 2, 2 * STACK_LINES, 2});
    fputc('\n', out);
}

void print_explanation(FILE *out, const struct subject *about,
                       const struct explanation *explanation, size_t rows)
{
    const struct event *trigger = &explanation->trigger;
    fputc('\n', out);
    begin_header(out);
    if (explanation->is_instant) {
        if (strcmp(trigger->trigger.kind, "crash") == 0)
            print_crash(about, explanation, out);
        else
            print_call(about, trigger, out);
        return;
    }
    bool may_be_several = args_find(trigger->trigger.args, "calls");
    bool is_stall = strcmp(trigger->trigger.kind, "stall") == 0;
    fputs(may_be_several && !is_stall ? "One or more calls of " : "", out);
    text_print(out, explanation->title, 40);
    fputs(may_be_several && is_stall ? " or saturated loop" : "", out);
    bool is_end_unseen = trigger->open_end && explanation->whole.end_ns < about->range.end_ns;
    fprintf(out, ", %s%s%s: %s running, %s waiting for a CPU, %s blocked",
            trigger->open_start || is_end_unseen ? "at least " : "",
            format_duration(trigger->dur_ns).text,
            trigger->open_end && !is_end_unseen ? " and not over" : "",
            format_duration(explanation->state_ns[THREAD_RUNNING]).text,
            format_duration(explanation->state_ns[THREAD_PREEMPTED]).text,
            format_duration(explanation->state_ns[THREAD_BLOCKED]).text);
    end_header(out);
    print_when(about, trigger, out);
    const struct arg *resolution = args_find(trigger->trigger.args, "resolution_ns");
    if (resolution)
        fprintf(out, "  Timed from samples, to about %s at each end.\n",
                format_duration(resolution->value).text);
    if (explanation->causes.summary)
        print_summary(out, explanation->causes.summary);
    if (explanation->verdict.applies)
        print_verdict(&explanation->verdict, trigger->dur_ns, out);
    print_largest_slices(out, explanation->slices, MAX(rows / 2, 2), explanation->notable_ns);
    print_outline(about, explanation, out);
    print_chains(out, about->catalog, &explanation->causes, 2 * explanation->notable_ns);
    struct usual usual = trigger_usual(trigger);
    print_usual(out, &usual);
    if (explanation->unusual.function)
        print_unusual(about->catalog, explanation, out);
}

void json_explanation(struct json *json, const struct subject *about,
                      const struct explanation *explanation)
{
    const struct gpu_verdict *verdict = &explanation->verdict;
    json_causes(json, about->catalog, &explanation->causes);
    if (explanation->unusual.function) {
        json_open(json, "unusual", '{');
        json_function(json, about->catalog, explanation->unusual.function);
        json_number(json, "total_ns", explanation->unusual.own_ns);
        json_number(json, "others_ns", explanation->unusual.others_ns);
        json_number(json, "all_others_ns", explanation->unusual.all_others_ns);
        json_close(json, '}');
    }
    json_states(json, explanation->state_ns);
    if (verdict->applies) {
        json_string(json, "waited_on", bottlenecks[verdict->largest].key);
        json_number(json, "gpu_busy_ns", verdict->gpu_busy_ns);
        json_number(json, "gpu_wait_ns", verdict->waited_ns[BOTTLENECK_GPU]);
        json_number(json, "display_wait_ns", verdict->waited_ns[BOTTLENECK_DISPLAY]);
    }
    json_slice_tables(json, about->catalog, explanation->slices);
    json_call_tree(json, about->catalog, &explanation->tree, true);
}
