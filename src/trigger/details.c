#include "trigger/details.h"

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

static bool needs_reading(const struct span_label *label)
{
    return label->is_string || label->unread_size;
}

bool details_need_reading(const struct span_details *details)
{
    for (uint32_t i = 0; i < details->count; i++)
        if (needs_reading(&details->labels[i]))
            return true;
    return false;
}

static bool read_label(struct span_label *label, const struct target_reader *reader, pid_t tid)
{
    struct arg *arg = &label->arg;
    size_t size = label->unread_size;
    if (size && reader->memory(reader->context, tid, arg->value, &arg->value, size) != size)
        return false;
    if (size)
        arg->value = number_of_size(arg->value, label->unread_size, arg->kind);
    if (!label->is_string)
        return true;
    char text[MAX_LABEL_SIZE + 1];
    size = reader->memory(reader->context, tid, arg->value, text, sizeof text);
    size_t length = strnlen(text, size);
    bool is_cut = length > MAX_LABEL_SIZE;
    if (length == size && !is_cut)
        return false;
    length = is_cut ? MAX_LABEL_SIZE - strlen("...") : length;
    while (is_cut && length && (text[length] & 0xc0) == 0x80)
        length--;
    *arg = (struct arg){.name = arg->name,
                        .text = must_format("%.*s%s", (int)length, text, is_cut ? "..." : ""),
                        .kind = ARG_TEXT};
    return true;
}

void details_read(struct span_details *details, const struct target_reader *reader, pid_t pid,
                  pid_t tid)
{
    for (uint32_t i = 0; i < details->count; i++)
        details->is_read[i] = read_label(&details->labels[i], reader, tid);
    details->title = reader->title(reader->context, pid);
    details->read_ns = reader->now_ns(reader->context);
}

uint32_t details_to_args(const struct span_details *details, uint64_t open_ns, struct arg *args)
{
    bool was_in_time = details->read_ns && details->read_ns <= open_ns;
    uint32_t count = 0;
    for (uint32_t i = 0; i < details->count; i++) {
        const struct span_label *label = &details->labels[i];
        if (!needs_reading(label) || (was_in_time && details->is_read[i]))
            args[count++] = label->arg;
    }
    if (was_in_time && details->title)
        args[count++] = (struct arg){.name = TITLE_ARG, .text = details->title, .kind = ARG_TEXT};
    return count;
}
