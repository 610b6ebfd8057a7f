#include "report/print.h"
#include "event/trigger.h"
#include "report/explanation/explanation.h"
#include "report/slices/slices.h"

enum { DEEPEST_INDENT = 8, WAKER_ROWS = 2 };

static const struct {
    const char *key, *name;
} bottlenecks[BOTTLENECK_END] = {{"gpu", "GPU"}, {"display", "display"}, {"cpu", "CPU"}};

static void print_when(const struct subject *about, const struct event *trigger, FILE *out)
{
    uint64_t time_ns = trigger_span(trigger).start_ns;
    fputs("  in ", out);
    text_print(out, about->catalog->threads.items[trigger->thread].name, 32);
    fprintf(out, " (%d) at %s, %s\n", trigger->tid,
            format_wall_time(clock_to_other(about->info->wall, time_ns)).text,
            format_offset(about, time_ns).text);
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
        print_stack(out, about->catalog, 0, caller, SCREEN_WIDTH - 7);
        fputc('\n', out);
    }
    struct args args = trigger->trigger.args;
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

static void print_outline(const struct catalog *catalog, const struct explanation *explanation,
                          FILE *out)
{
    const struct tree_rows *rows = &explanation->tree.outline;
    uint32_t own = catalog->stacks.items[explanation->trigger.stack].function, outdent = 0;
    vec_each (row, rows) {
        /* The heading has named the trigger's own function already. */
        bool begins_with_own =
            !row->depth && catalog->stacks.items[row->first].function == own &&
            strstr(explanation->trigger.trigger.name, catalog->functions.items[own].name);
        bool has_children = row + 1 < rows->items + rows->count && row[1].depth;
        if (!row->depth)
            outdent = begins_with_own && row->first == row->last && has_children;
        if (!row->depth && outdent)
            continue;
        int indent = 2 + 2 * (int)MIN(row->depth - outdent, DEEPEST_INDENT);
        size_t width = (size_t)(SCREEN_WIDTH - 10 - indent);
        fprintf(out, "%10s%*s", format_duration(row->total).text, indent, "");
        if (!own)
            print_stack(out, catalog, row->first, row->last, width);
        else
            print_calls(out, catalog,
                        row->depth ? catalog->stacks.items[row->first].depth - 1 : begins_with_own,
                        row->last, width);
        fputc('\n', out);
    }
}

void print_explanation(FILE *out, const struct subject *about,
                       const struct explanation *explanation, size_t rows)
{
    const struct event *trigger = &explanation->trigger;
    fputc('\n', out);
    begin_header(out);
    if (explanation->is_instant) {
        print_call(about, trigger, out);
        return;
    }
    text_print(out, explanation->title, 40);
    fprintf(out, ", %s%s: %s running, %s waiting for a CPU, %s blocked",
            format_duration(trigger->dur_ns).text, trigger->open_end ? " and not over" : "",
            format_duration(explanation->state_ns[THREAD_RUNNING]).text,
            format_duration(explanation->state_ns[THREAD_PREEMPTED]).text,
            format_duration(explanation->state_ns[THREAD_BLOCKED]).text);
    end_header(out);
    print_when(about, trigger, out);
    if (explanation->verdict.applies)
        print_verdict(&explanation->verdict, trigger->dur_ns, out);
    print_largest_slices(out, explanation->slices, MAX(rows / 2, 2), explanation->notable_ns);
    print_outline(about->catalog, explanation, out);
    vec_first (total, &explanation->wakers, WAKER_ROWS) {
        if (total->blocked_ns < explanation->notable_ns)
            break;
        fprintf(out, "%10s  (blocked until woken by ", format_duration(total->blocked_ns).text);
        print_waker(out, total->waker);
        fputs(")\n", out);
    }
    if (explanation->unsampled_ns)
        fprintf(out, "%10s  (%s)\n", format_duration(explanation->unsampled_ns).text,
                about->info->samples_kernel ? "running, with no samples"
                                            : "in the kernel, which is sampled only for root");
}

void json_explanation(struct json *json, const struct subject *about,
                      const struct explanation *explanation)
{
    const struct gpu_verdict *verdict = &explanation->verdict;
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
