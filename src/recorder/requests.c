#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "export/json_parts.h"
#include "recorder/state.h"
#include "report/usual/usual.h"

/* Each keeps the history of its moment in memory. */
#define MAX_WAITING_DUMPS 8

char *request_mark(struct recorder *recorder, const char *name, uint64_t time_ns)
{
    time_ns = MAX(time_ns, recorder->info.began_ns);
    recorder->first_mark_ns =
        recorder->mark_count ? MIN(recorder->first_mark_ns, time_ns) : time_ns;
    uint64_t unix_ns =
        clock_to_other(clock_correlate(recorder->config.clock, CLOCK_REALTIME), time_ns);
    store_add(recorder->store, RV_STREAM_MARKS,
              &(struct event){.type = EVENT_MARK,
                              .time_ns = time_ns,
                              .mark.number = ++recorder->mark_count,
                              .mark.name = name,
                              .mark.unix_ns = unix_ns});
    char *message = must_format("marker %" PRIu64 " at %s%s%s", recorder->mark_count,
                                format_wall_time(unix_ns).text, *name ? ": " : "", name);
    saver_say(&recorder->saver, must_strdup(message));
    return message;
}

static const char *dump_refusal(const struct recorder *recorder, int fd)
{
    struct stat status;
    if (recorder->saver.dumps_waiting >= MAX_WAITING_DUMPS)
        return "too many dumps are being written; try again in a moment";
    /* A pipe's reader could keep the history pinned for ever. */
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
        return "a dump goes only to a regular file";
    return NULL;
}

void request_dump(struct recorder *recorder, int client, int fd)
{
    const char *refusal = dump_refusal(recorder, fd);
    if (refusal) {
        if (fd >= 0)
            close(fd);
        if (client >= 0)
            control_answer(client, false, refusal);
        else
            saver_say(&recorder->saver, must_strdup(refusal));
        return;
    }
    history_drain(recorder, true);
    struct snapshot *snapshot = history_snapshot(recorder, &recorder->snapshots.pending, NULL);
    if (fd >= 0)
        saver_dump(&recorder->saver, snapshot, fd, client);
    else
        saver_submit(&recorder->saver, (struct save_job){SAVE_DUMP, snapshot, .client = client});
}

struct status {
    uint64_t elapsed_ns, history_ns, history_bytes;
};

static struct status measure(const struct recorder *recorder)
{
    struct store_usage usage = store_usage(recorder->store);
    uint64_t from_ns = recorder->config.is_streamed
                           ? recorder->info.began_ns
                           : MAX(usage.whole_from_ns, snapshots_start_ns(recorder));
    return (struct status){minus(recorder->now_ns, recorder->info.began_ns),
                           minus(recorder->now_ns, from_ns), usage.size_bytes};
}

static char *status_line(const struct recorder *recorder)
{
    struct status status = measure(recorder);
    char triggers[48] = "";
    if (recorder->config.triggers.count)
        snprintf(triggers, sizeof triggers, ", %" PRIu64 " trigger%s", recorder->trigger_count,
                 plural(recorder->trigger_count));
    return must_format(
        "%s elapsed, %s of history (%s), %" PRIu64 " marker%s%s, %s lost",
        format_duration(status.elapsed_ns).text, format_duration(status.history_ns).text,
        format_size(status.history_bytes).text, recorder->mark_count, plural(recorder->mark_count),
        triggers, format_count(recorder->loss_count).text);
}

void request_status_line(struct recorder *recorder)
{
    char *line = status_line(recorder);
    terminal_update(&recorder->terminal, line);
    free(line);
}

static void put_text(struct json *json, const char *key, const char *text)
{
    char *valid = text_valid(text);
    json_string(json, key, valid);
    free(valid);
}

static void put_trigger(struct json *json, const struct recorder *recorder, size_t index)
{
    const struct trigger_spec *spec = &recorder->config.triggers.items[index];
    struct trigger_status status = triggers_status(recorder->triggers, index);
    json_open(json, NULL, '{');
    put_text(json, "name", trigger_shown_name(spec));
    put_text(json, "kind", trigger_type_kind(spec->type));
    json_number(json, "seen", status.seen_count);
    json_number(json, "fired", status.fired_count);
    if (status.limit_ns)
        json_number(json, "limit_ns", status.limit_ns);
    json_usual(json, status.usual);
    json_close(json, '}');
}

static char *status_json(const struct recorder *recorder)
{
    char *text;
    size_t size;
    struct status status = measure(recorder);
    struct json json = {.out = open_memstream(&text, &size)};
    json_open(&json, NULL, '{');
    put_text(&json, "name", recorder->control.name);
    json_signed(&json, "recorder_pid", getpid());
    put_text(&json, "target", recorder->roots.description);
    json_signed(&json, "pid", recorder->config.pid);
    put_text(&json, "output", recorder->options->output);
    json_number(&json, "elapsed_ns", status.elapsed_ns);
    json_number(&json, "history_ns", status.history_ns);
    json_number(&json, "history_bytes", status.history_bytes);
    json_number(&json, "markers", recorder->mark_count);
    json_number(&json, "triggers", recorder->trigger_count);
    json_number(&json, "snapshots", recorder->saver.numbered_count);
    json_number(&json, "crashes", recorder->crashes.count);
    json_number(&json, "lost", recorder->loss_count);
    json_open(&json, "watched", '[');
    for (size_t i = 0; i < recorder->config.triggers.count; i++)
        put_trigger(&json, recorder, i);
    json_close(&json, ']');
    json_close(&json, '}');
    fclose(json.out);
    return text;
}

static void print_trigger(FILE *out, const struct recorder *recorder, size_t index)
{
    const struct trigger_spec *spec = &recorder->config.triggers.items[index];
    struct trigger_status status = triggers_status(recorder->triggers, index);
    fputs("  ", out);
    text_print(out, trigger_shown_name(spec), 60);
    fprintf(out, ": %s seen", format_count(status.seen_count).text);
    if (status.limit_ns)
        fprintf(out, "; %s past %s", format_count(status.fired_count).text,
                format_duration(status.limit_ns).text);
    else if (spec->type->subject != SUBJECT_ENTRY)
        fprintf(out, "; it has no limit until it has seen %s",
                format_count(trigger_warm_up_count(spec)).text);
    fputs(status.usual.count ? "\n  " : "\n", out);
    print_usual(out, &status.usual);
}

static char *status_text(const struct recorder *recorder)
{
    char *text, *line = status_line(recorder);
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%s: recording ", recorder->control.name);
    text_print(out, recorder->roots.description, 60);
    if (recorder->config.pid)
        fprintf(out, " (%d)", recorder->config.pid);
    fprintf(out, ": %s\n", line);
    for (size_t i = 0; i < recorder->config.triggers.count; i++)
        print_trigger(out, recorder, i);
    fclose(out);
    text[size - 1] = '\0'; /* The client ends the last line. */
    free(line);
    return text;
}

void request_handle(void *context, const struct control_request *request)
{
    struct recorder *recorder = context;
    char *answer = NULL;
    switch (request->verb) {
    case CONTROL_MARK: {
        struct clock_pair now = clock_correlate(CONTROL_CLOCK, recorder->config.clock);
        answer = request_mark(recorder, request->text,
                              minus(now.other_ns, minus(now.time_ns, request->stamp_ns)));
        break;
    }
    case CONTROL_STATUS:
        answer = strcmp(request->text, "json") == 0 ? status_json(recorder) : status_text(recorder);
        break;
    case CONTROL_DUMP:
        request_dump(recorder, request->client, request->fd);
        return;
    default:
        recorder->is_stopping = true;
        vec_push(&recorder->stoppers, request->client);
        return;
    }
    control_answer(request->client, true, answer);
    free(answer);
}
