#include "report/print.h"
#include "base/style.h"
#include "report/losses/losses.h"

enum { LOSS_ROWS = 6 };

static void begin_loss(FILE *out)
{
    fprintf(out, "%sLoss:%s ", style_code(out, STYLE_WARNING), style_code(out, STYLE_PLAIN));
}

/* `to` must be no longer. */
static void replace(char *text, const char *from, const char *to)
{
    char *at = strstr(text, from);
    if (at) {
        const char *rest = at + strlen(from);
        memmove(mempcpy(at, to, strlen(to)), rest, strlen(rest) + 1);
    }
}

/* A file's reasons are in the plural. What they count is their first word that ends in s. */
static char *singular_of(const char *reason)
{
    char *text = must_strdup(reason), *end = strstr(text, "s ");
    if (!end || strncmp(text, "ms ", 3) == 0)
        return text;
    bool has_e = end - text >= 3 && strncmp(end - 3, "che", 3) == 0;
    memmove(end - has_e, end + 1, strlen(end));
    replace(text, "their stacks were", "its stack was");
    replace(text, "their program", "its program");
    replace(text, "that were", "that was");
    return text;
}

/* Such waits are common without root, and an explanation shows any that were part of it. */
static bool is_routine(const struct loss_total *loss)
{
    return strstr(loss->reason, "ended before their stacks were read");
}

static void print_events(const struct loss_totals *events, bool with_routine, FILE *out)
{
    vec_first (loss, events, LOSS_ROWS) {
        if (!with_routine && is_routine(loss))
            continue;
        char *reason = loss->count == 1 ? singular_of(loss->reason) : must_strdup(loss->reason);
        begin_loss(out);
        fputs(format_count(loss->count).text, out);
        print_line(out, " ", reason, SIZE_MAX);
        free(reason);
    }
    if (events->count > LOSS_ROWS) {
        begin_loss(out);
        fprintf(out, "%zu more; report --json lists them\n", events->count - LOSS_ROWS);
    }
}

static void print_lost_events(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    print_events(&((const struct losses *)value)->events, false, out);
}

const struct printer lost_events_printer = {.brief = print_lost_events};

static void print_all(const struct losses *losses, bool with_cuts, FILE *out)
{
    print_events(&losses->events, true, out);
    vec_each (time, &losses->unsampled) {
        if (!time->ns)
            continue;
        begin_loss(out);
        fprintf(out, "%s of %s of CPU time has no samples%s\n", format_duration(time->ns).text,
                format_duration(losses->running_ns).text, time->advice);
    }
    if (with_cuts) {
        begin_loss(out);
        fprintf(out, "%s of %s stack%s %s root%s\n", format_count(losses->cut_samples).text,
                format_count(losses->main_samples).text, plural(losses->main_samples),
                losses->cut_samples == 1 ? "is cut short of its" : "are cut short of their",
                losses->cut_advice);
    }
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct losses *losses = value;
    fputc('\n', out);
    print_all(losses, losses->cut_samples, out);
    if (!losses->events.count && !losses->unsampled_ns && !losses->cut_samples)
        fputs("Loss: none\n", out);
    vec_each (note, &about->info->notes)
        print_line(out, "Note: ", *note, SIZE_MAX);
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    print_all(value, ((const struct losses *)value)->are_cuts_common, out);
}

static void put_texts(struct json *json, const char *key, char *const *texts, size_t count)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        json_string(json, NULL, texts[i]);
    json_close(json, ']');
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct losses *losses = value;
    json_number(json, "samples", losses->sampled.count);
    json_number(json, "complete_samples", losses->complete_samples);
    json_number(json, "sampled_ns", losses->sampled.ns);
    json_open(json, "unsampled_ns_by_cause", '{');
    vec_each (time, &losses->unsampled)
        json_number(json, time->cause, time->ns);
    json_close(json, '}');
    json_number(json, "unsampled_ns", losses->unsampled_ns);
    json_each (json, "loss", loss, &losses->events) {
        json_string(json, "reason", loss->reason);
        json_number(json, "count", loss->count);
    }
    put_texts(json, "notes", about->info->notes.items, about->info->notes.count);
    put_texts(json, "warnings", losses->warnings, losses->warning_count);
}

const struct printer losses_printer = {print, put, print_brief};
