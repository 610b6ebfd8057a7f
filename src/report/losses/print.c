#include "report/print.h"
#include "base/style.h"
#include "report/losses/losses.h"

enum { LOSS_ROWS = 6 };

static void begin_loss(FILE *out)
{
    fprintf(out, "%sLoss:%s ", style_code(out, STYLE_WARNING), style_code(out, STYLE_PLAIN));
}

static void print_lost_events(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    const struct loss_totals *events = &((const struct losses *)value)->events;
    vec_first (loss, events, LOSS_ROWS) {
        begin_loss(out);
        fputs(format_count(loss->count).text, out);
        print_line(out, " ", loss->reason, SIZE_MAX);
    }
    if (events->count > LOSS_ROWS) {
        begin_loss(out);
        fprintf(out, "%zu more; report --json lists them\n", events->count - LOSS_ROWS);
    }
}

const struct printer lost_events_printer = {.brief = print_lost_events};

static void print_all(const struct losses *losses, bool with_cuts, FILE *out)
{
    print_lost_events(losses, NULL, out);
    vec_each (time, &losses->unsampled) {
        if (!time->ns)
            continue;
        begin_loss(out);
        fprintf(out, "%s of %s of CPU time has no samples%s\n", format_duration(time->ns).text,
                format_duration(losses->running_ns).text, time->advice);
    }
    if (with_cuts) {
        begin_loss(out);
        fprintf(out, "%s of %s stacks are cut short of their root%s\n",
                format_count(losses->cut_samples).text, format_count(losses->main_samples).text,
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
