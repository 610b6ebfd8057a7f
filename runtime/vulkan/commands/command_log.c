#include "commands/command_log.h"

#include <string.h>

struct command_log *command_log_new(struct device *device)
{
    struct command_log *log = calloc(1, sizeof *log);
    if (log) {
        log->references = 1;
        log->device = device;
    }
    return log;
}

struct command_log *command_log_retain(struct command_log *log)
{
    log->references++;
    return log;
}

void command_log_release(struct command_log *log)
{
    if (!log || --log->references)
        return;
    for (uint32_t i = 0; i < log->marks.count; i++)
        command_log_release(log->marks.items[i].callee);
    queries_give_back(log->device, log->blocks);
    free(log->marks.items);
    free(log->text.items);
    free(log);
}

size_t name_copy(char *to, size_t size, const char *name)
{
    name = name ?: "";
    size_t length = strnlen(name, size - 1);
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    memcpy(to, name, length);
    to[length] = '\0';
    return length;
}

uint32_t command_log_add_name(struct command_log *log, const char *name)
{
    if (!name || !*name || !list_reserve(&log->text, MAX_NAME_SIZE))
        return 0;
    uint32_t start = log->text.count;
    log->text.count += name_copy(log->text.items + start, MAX_NAME_SIZE, name) + 1;
    return start + 1;
}

const char *command_log_name(const struct command_log *log, const struct mark *mark)
{
    return mark->name ? log->text.items + mark->name - 1 : "";
}
