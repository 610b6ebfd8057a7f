#include <inttypes.h>

#include "report/find.h"
#include "report/guests/guests.h"

struct open_exit {
    uint32_t reason; /* Zero if the thread is in none. */
    uint64_t time_ns;
};

struct counting {
    struct guests found; /* Until it is sorted, an exit's place is its reason's id less one. */
    struct intern reasons;
    VEC(struct open_exit) open; /* By thread. */
};

/* The name may go on with modifiers or terms. */
static bool is_of(const struct event *event, const char *tracepoint)
{
    const char *name = event->sample.name;
    size_t size = strlen(tracepoint);
    return *name == *tracepoint && strncmp(name, tracepoint, size) == 0 && strchr(":/", name[size]);
}

static uint32_t reason_of(struct intern *reasons, struct args args)
{
    const struct arg *name = args_find(args, "reason"), *number = args_find(args, "exit_reason");
    if (name && name->kind == ARG_TEXT && *name->text)
        return intern_text(reasons, name->text);
    char text[32] = "unknown";
    if (number)
        snprintf(text, sizeof text, "reason %" PRIu64, number->value);
    return intern_text(reasons, text);
}

static void add(void *value, const struct event *event)
{
    struct counting *counting = value;
    if (is_of(event, "kvm:kvm_exit")) {
        uint32_t reason = reason_of(&counting->reasons, event->sample.args);
        struct vm_exit_total *total = vec_at(&counting->found.exits, reason - 1);
        total->reason = intern_get(&counting->reasons, reason);
        total->count++;
        *vec_at(&counting->open, event->thread) = (struct open_exit){reason, event->time_ns};
    } else if (is_of(event, "kvm:kvm_entry") && vec_at(&counting->open, event->thread)->reason) {
        struct open_exit *open = &counting->open.items[event->thread];
        struct vm_exit_total *total = &counting->found.exits.items[open->reason - 1];
        uint64_t dur_ns = minus(event->time_ns, open->time_ns);
        total->ended++;
        total->total_ns += dur_ns;
        total->longest_ns = MAX(total->longest_ns, dur_ns);
        open->reason = 0;
    }
}

static int by_time(const void *left, const void *right)
{
    const struct vm_exit_total *a = left, *b = right;
    return ORDER(b->total_ns, a->total_ns) ?: ORDER(b->count, a->count) ?: strcmp(a->reason, b->reason);
}

static void find(void *value, struct analysis *analysis)
{
    struct guests *guests = value;
    vec_sort(&guests->exits, by_time);
    guests->event = analysis->main->event;
    guests->guest_samples = analysis->main->guest_samples;
    guests->samples = analysis->main->total.count;
}

static void release(void *value)
{
    struct counting *counting = value;
    vec_free(&counting->found.exits);
    intern_free(&counting->reasons);
    vec_free(&counting->open);
}

const struct finder guests_finder = {sizeof(struct counting), EVENT_SAMPLE, add, .find = find,
                                     release};
