#include "trigger/details.h"

#define MAX_LABEL_NAME_SIZE 64

void details_add(struct span_details *details, struct span_label label)
{
    if (details->count == MAX_LABELS)
        return;
    struct arg *arg = &label.arg;
    arg->name = must_format(LABEL_ARG_PREFIX "%.*s", MAX_LABEL_NAME_SIZE, arg->name);
    /* Files hold no floating-point arguments. */
    arg->text = arg->kind == ARG_DOUBLE ? must_format("%.15g", arg->number)
                : arg->kind == ARG_TEXT ? must_format("%.*s", MAX_LABEL_SIZE, arg->text)
                                        : NULL;
    if (arg->text)
        *arg = (struct arg){.name = arg->name, .text = arg->text, .kind = ARG_TEXT};
    details->labels[details->count++] = label;
}

void details_free(struct span_details *details)
{
    for (uint32_t i = 0; i < details->count; i++) {
        free((char *)details->labels[i].arg.name);
        free((char *)details->labels[i].arg.text);
    }
    free(details->title);
    free(details);
}

bool details_have_addresses(const struct span_details *details)
{
    for (uint32_t i = 0; i < details->count; i++)
        if (details->labels[i].is_address)
            return true;
    return false;
}

void details_read(struct span_details *details, const struct target_reader *reader, pid_t pid,
                  pid_t tid)
{
    for (uint32_t i = 0; i < details->count; i++) {
        struct arg *arg = &details->labels[i].arg;
        if (details->labels[i].is_address)
            *arg = (struct arg){.name = arg->name,
                                .text = reader->string_at(reader->context, tid, arg->value),
                                .kind = ARG_TEXT};
    }
    details->title = reader->title(reader->context, pid);
    details->read_ns = reader->now_ns(reader->context);
}

uint32_t details_to_args(const struct span_details *details, uint64_t open_ns, struct arg *args)
{
    bool was_in_time = details->read_ns && details->read_ns <= open_ns;
    uint32_t count = 0;
    for (uint32_t i = 0; i < details->count; i++) {
        const struct span_label *label = &details->labels[i];
        if (!label->is_address || (was_in_time && label->arg.text))
            args[count++] = label->arg;
    }
    if (was_in_time && details->title)
        args[count++] = (struct arg){.name = TITLE_ARG, .text = details->title, .kind = ARG_TEXT};
    return count;
}
