#include "export/threads_text.h"

#include "base/text.h"
#include "export/stack_text.h"

enum { THREAD_ROWS = 5, GROUP_ROWS = 12, WAIT_ROWS = 4, WAKERS_SHOWN = 2 };

static void print_states(FILE *out, const uint64_t *state_ns)
{
    for (enum thread_state state = THREAD_RUNNING; state <= THREAD_BLOCKED; state++)
        print_time(out, state_ns[state]);
    fputs("  ", out);
}

static void print_group(const struct report *report, const struct group *group, bool with_states,
                        FILE *out)
{
    const struct profile *profile = report->summary.main;
    print_cost(out, profile, group->cost);
    print_share(out, group->cost, profile_cost(profile, profile->total));
    fprintf(out, "%10s", format_weight(group->total.samples).text);
    if (with_states)
        print_states(out, group->state_ns);
    else
        fputs("  ", out);
    text_print(out, group->name, group->pid ? 16 : SCREEN_WIDTH - (with_states ? 60 : 30));
    if (group->tid && group->tid != group->pid)
        fprintf(out, " (%d, in %d)", group->tid, group->pid);
    else if (group->pid)
        fprintf(out, " (%d)", group->pid);
    fputc('\n', out);
}

static void print_group_table(const struct report *report, const struct group_list *groups,
                              enum grouping by, size_t rows, FILE *out)
{
    bool with_states =
        (by == BY_PROCESS || by == BY_THREAD) && summary_has_states(&report->summary);
    begin_header(out);
    fprintf(out, "\n%10s%8s%10s", report->summary.main->is_timed ? "sampled" : "weight", "share",
            "samples");
    if (with_states)
        fprintf(out, "%10s%10s%10s", "running", "preempted", "blocked");
    fprintf(out, "  By %s", grouping_name(by));
    end_header(out);
    size_t shown = groups->count > rows + 1 ? rows : groups->count;
    char *label = must_format("%s more", format_count(groups->count - shown).text);
    struct group rest = {.name = label};
    vec_each (group, groups) {
        if (group < groups->items + shown) {
            print_group(report, group, with_states, out);
            continue;
        }
        rest.cost += group->cost;
        sample_total_add(&rest.total, group->total);
        for (unsigned state = 0; state < THREAD_STATE_END; state++)
            rest.state_ns[state] += group->state_ns[state];
    }
    if (shown < groups->count)
        print_group(report, &rest, with_states, out);
    free(label);
}

void print_groups(const struct report *report, FILE *out)
{
    if (report->groups.count)
        print_group_table(report, &report->groups, report->by, GROUP_ROWS, out);
}

static void print_thread_states(const struct report *report, FILE *out)
{
    struct thread_list threads = summary_threads(&report->summary);
    size_t shown = threads.count > THREAD_ROWS + 1 ? THREAD_ROWS : threads.count;
    uint64_t rest_ns[THREAD_STATE_END] = {0};
    print_header(out, "\n%10s%10s%10s  Thread", "running", "preempted", "blocked");
    vec_each (total, &threads) {
        const struct thread *thread = &report->catalog->threads.items[total->thread];
        if (total >= threads.items + shown) {
            for (unsigned state = 0; state < THREAD_STATE_END; state++)
                rest_ns[state] += total->state_ns[state];
            continue;
        }
        print_states(out, total->state_ns);
        text_print(out, thread->name, 32);
        fprintf(out, thread->pid == thread->tid ? " (%d)\n" : " (%d, in %d)\n", thread->tid,
                thread->pid);
    }
    if (shown < threads.count) {
        print_states(out, rest_ns);
        fprintf(out, "%s more threads\n", format_count(threads.count - shown).text);
    }
    vec_free(&threads);
}

void print_threads(const struct report *report, FILE *out)
{
    if (summary_has_states(&report->summary)) {
        print_thread_states(report, out);
    } else if (report->summary.samples) {
        struct group_list threads = summary_groups(&report->summary, report->catalog, BY_THREAD);
        while (threads.count && !vec_last(&threads)->cost)
            threads.count--;
        print_group_table(report, &threads, BY_THREAD, THREAD_ROWS, out);
        vec_free(&threads);
    }
}

void print_site(const struct report *report, const struct wait_site *site, size_t width, FILE *out)
{
    if (site->stack)
        print_stack(out, report->catalog, 0, site->stack, width);
    else
        fputs(site->total.longest_block_ns < 20 * MILLISECOND
                  ? "(short waits, whose stacks were not read)"
                  : "(waits whose stacks could not be read)",
              out);
    fputc('\n', out);
}

static void print_wakers(struct waker_span wakers, const struct wait_site *site, FILE *out)
{
    if (!wakers.count)
        return;
    size_t used = (size_t)fprintf(out, "%32swoken by ", ""), shown = 0;
    for (; shown < MIN(wakers.count, WAKERS_SHOWN) && used < SCREEN_WIDTH - 32; shown++) {
        const struct waker_total *total = &wakers.items[shown];
        fputs(shown ? ", " : "", out);
        used += print_waker(out, total->waker);
        if (total->count < site->total.blocks)
            used += (size_t)fprintf(out, " %.0f%%",
                                    100.0 * (double)total->blocked_ns /
                                        (double)MAX(site->total.blocked_ns, 1));
    }
    fputs(shown < wakers.count ? ", ...\n" : "\n", out);
}

void print_waits(const struct report *report, FILE *out)
{
    struct wait_list sites = summary_waits(&report->summary, report->catalog);
    struct wakes wakers = wakes_by_site(&report->summary.wakers, report->catalog);
    if (sites.count)
        print_header(out, "\n%10s%8s%10s  Where threads blocked", "blocked", "times", "longest");
    for (size_t i = 0; i < MIN(sites.count, WAIT_ROWS); i++) {
        const struct wait_site *site = &sites.items[i];
        print_time(out, site->total.blocked_ns);
        fprintf(out, " %7s", format_count(site->total.blocks).text);
        print_time(out, site->total.longest_block_ns);
        fputs("  ", out);
        print_site(report, site, SCREEN_WIDTH - 30, out);
        print_wakers(wakes_at(&wakers, site->stack), site, out);
    }
    if (sites.count > WAIT_ROWS)
        fprintf(out, "%30s%zu more place%s; --json lists them\n", "", sites.count - WAIT_ROWS,
                plural(sites.count - WAIT_ROWS));
    wakes_free(&wakers);
    vec_free(&sites);
}
