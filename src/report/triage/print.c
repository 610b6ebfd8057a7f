#include "report/print.h"
#include "report/triage/triage.h"

enum { WHOLE_GROUPS = 10, LABELS_SHOWN = 3, INDENT = 19 };

static struct formatted format_span(uint64_t ns)
{
    struct formatted span = format_duration(ns);
    uint64_t minutes = ns / (60 * SECOND);
    if (minutes >= 2)
        snprintf(span.text, sizeof span.text, minutes < 120 ? "%" PRIu64 " min" : "%" PRIu64 " h",
                 minutes < 120 ? minutes : minutes / 60);
    return span;
}

/* The labels of the longest spikes, each value once. */
static void print_labels(const struct cause_group *group, FILE *out)
{
    struct intern seen = {0};
    vec_each (snapshot, &group->snapshots) {
        for (uint32_t i = 0; i < (*snapshot)->labels.count; i++) {
            const struct arg *label = &(*snapshot)->labels.items[i];
            char *value = arg_as_text(label), *line = must_format("%s: %s", label->name, value);
            size_t known = seen.entries.count;
            if (intern_text(&seen, line) > known && known < LABELS_SHOWN) {
                fprintf(out, "%*s", INDENT, "");
                print_line(out, "", line, SCREEN_WIDTH - INDENT);
            }
            free(value);
            free(line);
        }
    }
    print_more(out, INDENT, seen.entries.count, LABELS_SHOWN);
    intern_free(&seen);
}

static void print_details(const struct catalog *catalog, const struct cause_group *group, FILE *out)
{
    if (group->cause.stack > STACK_CUT) {
        fprintf(out, "%*s", INDENT, "");
        print_stack(out, catalog, 0, group->cause.stack,
                    (struct room){SCREEN_WIDTH - INDENT, 2, INDENT});
        fputc('\n', out);
    }
    print_labels(group, out);
    fprintf(out, "%*s%s %.19s", INDENT, "", group->snapshots.count > 1 ? "from" : "at",
            format_wall_time(group->first_unix_ns).text);
    if (group->snapshots.count > 1)
        fprintf(out, " to %.19s", format_wall_time(group->last_unix_ns).text);
    fputc('\n', out);
}

static void print_group(const struct catalog *catalog, const struct cause_group *group,
                        bool is_whole, FILE *out)
{
    const struct snapshot *longest = group->snapshots.items[0];
    fprintf(out, "\n%7s%10s  ", format_count(group->snapshots.count).text,
            longest->dur_ns ? format_duration(longest->dur_ns).text : "");
    print_folded(out, group->cause.phrase, INDENT);
    if (is_whole)
        print_details(catalog, group, out);
    char *word = text_shell_word(longest->file);
    fprintf(out, "%*s", INDENT, "");
    print_line(out, "rearview report ", word, SIZE_MAX);
    free(word);
}

void triage_print(const struct triage *triage, FILE *out)
{
    begin_header(out);
    fprintf(out, "%s snapshot%s", format_count(triage->read_count).text,
            plural(triage->read_count));
    if (triage->last_unix_ns > triage->first_unix_ns)
        fprintf(out, " over %s", format_span(triage->last_unix_ns - triage->first_unix_ns).text);
    fprintf(out, ", %zu cause%s", triage->groups.count, plural(triage->groups.count));
    if (triage->quiet_count)
        fprintf(out, "; %zu with no trigger", triage->quiet_count);
    if (triage->repeat_count)
        fprintf(out, "; %zu with the same spike as another", triage->repeat_count);
    end_header(out);
    if (triage->groups.count)
        fprintf(out, "\n%7s%10s  Cause", "count", "longest");
    /* The rarest cause comes last, and may be the one that matters. */
    vec_each (group, &triage->groups)
        print_group(triage->catalog, group, group < triage->groups.items + WHOLE_GROUPS, out);
}

static void put_group(struct json *json, const struct catalog *catalog,
                      const struct cause_group *group)
{
    json_string(json, "kind", group->kind);
    json_string(json, "summary", group->cause.phrase);
    json_place(json, catalog, group->cause.stack);
    if (group->cause.syscall)
        json_string(json, "syscall", group->cause.syscall);
    if (group->cause.object)
        json_string(json, "object", group->cause.object);
    if (group->cause.ending == ENDS_DEADLOCKED)
        json_bool(json, "deadlock", true);
    json_number(json, "count", group->snapshots.count);
    json_number(json, "longest_ns", group->snapshots.items[0]->dur_ns);
    json_open(json, "files", '[');
    vec_each (snapshot, &group->snapshots)
        json_string(json, NULL, (*snapshot)->file);
    json_close(json, ']');
    json_each (json, "spikes", row, &group->snapshots) {
        const struct snapshot *snapshot = *row;
        json_string(json, "file", snapshot->file);
        json_string(json, "name", snapshot->trigger_name);
        json_string(json, "kind", snapshot->trigger_kind);
        json_number(json, "unix_ns", snapshot->unix_ns);
        json_number(json, "start_ns", snapshot->start_ns);
        json_number(json, "dur_ns", snapshot->dur_ns);
        json_string(json, "summary", snapshot->summary);
        json_args(json, "labels", snapshot->labels);
    }
}

void triage_print_json(const struct triage *triage, FILE *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_number(&json, "snapshots", triage->read_count);
    json_each (&json, "cause_groups", group, &triage->groups)
        put_group(&json, triage->catalog, group);
    json_open(&json, "without_trigger", '[');
    vec_each (snapshot, &triage->snapshots)
        if (!snapshot->refusal && !snapshot->summary)
            json_string(&json, NULL, snapshot->file);
    json_close(&json, ']');
    json_open(&json, "repeats", '[');
    vec_each (snapshot, &triage->snapshots)
        if (snapshot->is_repeat)
            json_string(&json, NULL, snapshot->file);
    json_close(&json, ']');
    json_open(&json, "skipped", '[');
    vec_each (snapshot, &triage->snapshots) {
        if (!snapshot->refusal)
            continue;
        json_open(&json, NULL, '{');
        json_string(&json, "file", snapshot->file);
        json_string(&json, "reason", snapshot->refusal);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
}
