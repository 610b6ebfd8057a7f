#include "report/print.h"
#include "report/threads/threads.h"

enum { THREAD_ROWS = 5, GROUP_ROWS = 12, INSTRUCTION_ROWS = 4 };

static void print_instructions(const void *value, const struct subject *about, FILE *out)
{
    const struct threads *threads = value;
    if (threads->has_instructions)
        print_header(out, "\n%20s  Thread", "instructions");
    vec_first (total, &threads->by_instructions, INSTRUCTION_ROWS) {
        const struct thread *thread = &about->catalog->threads.items[total->thread];
        fprintf(out, "%20s  ", format_count(total->instructions).text);
        text_print(out, thread->name, 32);
        fprintf(out, "%s(%d)\n", *thread->name ? " " : "", thread->tid);
    }
    print_more(out, 22, threads->by_instructions.count, INSTRUCTION_ROWS);
}

const struct printer instructions_printer = {.text = print_instructions};

static void print_states(FILE *out, const uint64_t *state_ns)
{
    for (enum thread_state state = THREAD_RUNNING; state <= THREAD_BLOCKED; state++)
        print_time(out, state_ns[state]);
}

static void add_states(uint64_t *sum_ns, const uint64_t *state_ns)
{
    for (unsigned state = 0; state < THREAD_STATE_END; state++)
        sum_ns[state] += state_ns[state];
}

/* Prints the name and the ids, and ends the line. */
static void print_who(FILE *out, const char *name, size_t width, pid_t pid, pid_t tid)
{
    fputs("  ", out);
    text_print(out, name, width);
    if (tid && tid != pid)
        fprintf(out, " (%d, in %d)", tid, pid);
    else if (pid)
        fprintf(out, " (%d)", pid);
    fputc('\n', out);
}

static void print_group(const struct threads *threads, const struct group *group, bool with_states,
                        FILE *out)
{
    print_cost(out, threads->is_timed, group->amount.cost, threads->cost);
    fprintf(out, "%10s", format_weight(group->amount.count).text);
    if (with_states)
        print_states(out, group->state_ns);
    print_who(out, group->name, group->pid ? 16 : SCREEN_WIDTH - (with_states ? 60 : 30),
              group->pid, group->tid);
}

static void print_table(const struct threads *threads, const struct group_table *table, size_t rows,
                        FILE *out)
{
    bool with_states = threads->has_states && (table->is_of_threads || table->is_of_processes);
    print_header(out, "\n%10s%8s%10s%s  By %s", threads->is_timed ? "sampled" : "weight", "share",
                 "samples", with_states ? "   running preempted   blocked" : "", table->by);
    size_t shown = rows_shown(table->rows.count, rows);
    char *label = must_format("%s more", format_count(table->rows.count - shown).text);
    struct group rest = {.name = label};
    vec_each (group, &table->rows) {
        if (group < table->rows.items + shown) {
            print_group(threads, group, with_states, out);
            continue;
        }
        amount_add(&rest.amount, &group->amount);
        add_states(rest.state_ns, group->state_ns);
    }
    if (shown < table->rows.count)
        print_group(threads, &rest, with_states, out);
    free(label);
}

static void print_groups(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    const struct threads *threads = value;
    if (threads->asked.rows.count)
        print_table(threads, &threads->asked, GROUP_ROWS, out);
}

static void put_groups(const void *value, const struct subject *about, struct json *json)
{
    (void)about;
    const struct group_table *table = &((const struct threads *)value)->asked;
    if (!table->by)
        return;
    json_string(json, "by", table->by);
    json_each (json, "groups", group, &table->rows) {
        json_string(json, "name", group->name);
        json_sampled(json, &group->amount);
        if (!table->is_of_threads && !table->is_of_processes)
            continue;
        json_signed(json, "pid", group->pid);
        if (table->is_of_threads)
            json_signed(json, "tid", group->tid);
        else
            json_number(json, "threads", group->threads);
        json_states(json, group->state_ns);
    }
}

const struct printer groups_printer = {.text = print_groups, .json = put_groups};

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct threads *threads = value;
    if (threads->asked.is_of_threads || threads->asked.is_of_processes)
        return; /* The groups have said it already. */
    if (threads->sampled.by)
        print_table(threads, &threads->sampled, THREAD_ROWS, out);
    if (!threads->has_states)
        return;
    print_header(out, "\n%10s%10s%10s  Thread", "running", "preempted", "blocked");
    size_t count = threads->busiest.count, shown = rows_shown(count, THREAD_ROWS);
    vec_first (total, &threads->busiest, shown) {
        const struct thread *thread = &about->catalog->threads.items[total->thread];
        print_states(out, total->state_ns);
        print_who(out, thread->name, 32, thread->pid, thread->tid);
    }
    uint64_t rest_ns[THREAD_STATE_END] = {0};
    vec_each (total, &threads->busiest)
        if (total >= threads->busiest.items + shown)
            add_states(rest_ns, total->state_ns);
    if (shown < count) {
        print_states(out, rest_ns);
        fprintf(out, "  %s more thread%s\n", format_count(count - shown).text,
                plural(count - shown));
    }
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    const struct threads *threads = value;
    if (!about->info->sample_event)
        return;
    fprintf(out, "\n%s, %s thread%s",
            format_duration(about->range.end_ns - about->range.start_ns).text,
            format_count(threads->busiest.count).text, plural(threads->busiest.count));
    if (threads->has_states)
        fprintf(out, ": %s running, %s preempted, %s blocked",
                format_duration(threads->state_ns[THREAD_RUNNING]).text,
                format_duration(threads->state_ns[THREAD_PREEMPTED]).text,
                format_duration(threads->state_ns[THREAD_BLOCKED]).text);
    fputc('\n', out);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct threads *threads = value;
    json_each (json, "threads", total, &threads->busiest) {
        const struct thread *thread = &about->catalog->threads.items[total->thread];
        json_signed(json, "pid", thread->pid);
        json_signed(json, "tid", thread->tid);
        json_string(json, "name", thread->name);
        json_string(json, "process", thread->process_name);
        json_states(json, total->state_ns);
        json_number(json, "samples", total->samples);
        if (threads->has_instructions)
            json_number(json, "instructions", total->instructions);
    }
}

const struct printer threads_printer = {print, put, print_brief};
