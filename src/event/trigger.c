#include "event/trigger.h"

#include <inttypes.h>
#include <stdio.h>

#define USUAL_ARG_PREFIX "usual."
#define BUCKETS_ARG USUAL_ARG_PREFIX "buckets"

static const struct {
    const char *name;
    size_t offset;
} usual_fields[USUAL_ARGS - 1] = {
    {USUAL_ARG_PREFIX "count", offsetof(struct usual, count)},
    {USUAL_ARG_PREFIX "p50_ns", offsetof(struct usual, p50_ns)},
    {USUAL_ARG_PREFIX "p99_ns", offsetof(struct usual, p99_ns)},
    {USUAL_ARG_PREFIX "longest_ns", offsetof(struct usual, longest_ns)},
    {USUAL_ARG_PREFIX "resolution_ns", offsetof(struct usual, resolution_ns)},
};

struct args trigger_own_args(const struct event *event)
{
    struct args own = {event->trigger.args.items, 0};
    while (own.count < event->trigger.args.count && !strchr(own.items[own.count].name, '.'))
        own.count++;
    return own;
}

struct labels trigger_labels(const struct event *event)
{
    struct labels labels = {0};
    for (uint32_t i = 0; i < event->trigger.args.count && labels.count < MAX_LABELS; i++) {
        struct arg arg = event->trigger.args.items[i];
        if (strncmp(arg.name, LABEL_ARG_PREFIX, strlen(LABEL_ARG_PREFIX)) != 0)
            continue;
        arg.name += strlen(LABEL_ARG_PREFIX);
        labels.items[labels.count++] = arg;
    }
    return labels;
}

static const char *text_named(const struct event *event, const char *name)
{
    const struct arg *arg = args_find(event->trigger.args, name);
    return arg && arg->kind == ARG_TEXT ? arg->text : NULL;
}

const char *trigger_title(const struct event *event)
{
    return text_named(event, TITLE_ARG);
}

struct usual trigger_usual(const struct event *event)
{
    struct usual usual = {0};
    for (size_t i = 0; i < COUNT_OF(usual_fields); i++) {
        const struct arg *arg = args_find(event->trigger.args, usual_fields[i].name);
        if (arg && arg->kind == ARG_UNSIGNED)
            memcpy((char *)&usual + usual_fields[i].offset, &arg->value, sizeof arg->value);
    }
    const char *text = text_named(event, BUCKETS_ARG) ?: "";
    for (unsigned i = 0; i < USUAL_BUCKETS; i++) {
        char *end;
        usual.buckets[i] = strtoull(text, &end, 10);
        usual.buckets[i] = MIN(usual.buckets[i], usual.count);
        text = end;
    }
    return usual;
}

uint32_t usual_to_args(const struct usual *usual, struct arg *args, char text[USUAL_TEXT_SIZE])
{
    uint32_t count = 0;
    if (!usual->count)
        return 0;
    for (size_t i = 0; i < COUNT_OF(usual_fields); i++, count++) {
        args[count] = (struct arg){.name = usual_fields[i].name};
        memcpy(&args[count].value, (const char *)usual + usual_fields[i].offset, sizeof(uint64_t));
    }
    unsigned used = USUAL_BUCKETS;
    while (used > 1 && !usual->buckets[used - 1])
        used--;
    for (unsigned i = 0, at = 0; i < used; i++)
        at += (unsigned)sprintf(text + at, "%s%" PRIu64, i ? " " : "", usual->buckets[i]);
    args[count++] = (struct arg){.name = BUCKETS_ARG, .kind = ARG_TEXT, .text = text};
    return count;
}
