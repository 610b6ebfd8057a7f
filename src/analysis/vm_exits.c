#include "analysis/vm_exits.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

/* The name may go on with modifiers or terms. */
static bool is_of(const struct event *sample, const char *tracepoint)
{
    size_t size = strlen(tracepoint);
    return strncmp(sample->sample.name, tracepoint, size) == 0 &&
           strchr(":/", sample->sample.name[size]);
}

static uint32_t reason_of(struct vm_exits *exits, const struct event *exit)
{
    const struct arg *name = args_find(exit->sample.args, "reason"),
                     *number = args_find(exit->sample.args, "exit_reason");
    if (name && name->kind == ARG_TEXT && *name->text)
        return intern_text(&exits->reasons, name->text);
    char text[32] = "unknown";
    if (number)
        snprintf(text, sizeof text, "reason %" PRIu64, number->value);
    return intern_text(&exits->reasons, text);
}

static void begin_exit(struct vm_exits *exits, const struct event *exit)
{
    uint32_t reason = reason_of(exits, exit);
    struct vm_exit_total *total = vec_at(&exits->totals, reason - 1);
    total->reason = intern_get(&exits->reasons, reason);
    total->count++;
    *vec_at(&exits->open, exit->thread) = (struct open_vm_exit){reason, exit->time_ns};
}

static void end_exit(struct vm_exits *exits, const struct event *entry)
{
    struct open_vm_exit *open = vec_at(&exits->open, entry->thread);
    if (!open->reason)
        return;
    struct vm_exit_total *total = &exits->totals.items[open->reason - 1];
    uint64_t dur_ns = minus(entry->time_ns, open->time_ns);
    total->ended++;
    total->total_ns += dur_ns;
    total->longest_ns = MAX(total->longest_ns, dur_ns);
    open->reason = 0;
}

void vm_exits_add(struct vm_exits *exits, const struct event *sample)
{
    if (is_of(sample, "kvm:kvm_exit"))
        begin_exit(exits, sample);
    else if (is_of(sample, "kvm:kvm_entry"))
        end_exit(exits, sample);
}

void vm_exits_free(struct vm_exits *exits)
{
    intern_free(&exits->reasons);
    vec_free(&exits->totals);
    vec_free(&exits->open);
}

static int by_time(const void *left, const void *right)
{
    const struct vm_exit_total *a = left, *b = right;
    return ORDER(b->total_ns, a->total_ns) ?: ORDER(b->count, a->count) ?: strcmp(a->reason, b->reason);
}

struct vm_exit_list vm_exits_ranked(const struct vm_exits *exits)
{
    struct vm_exit_list list = {0};
    vec_each (total, &exits->totals)
        vec_push(&list, *total);
    vec_sort(&list, by_time);
    return list;
}
