#include "script.h"

#include <string.h>

struct script *script_new(struct device *device)
{
    struct script *script = calloc(1, sizeof *script);
    if (script) {
        script->references = 1;
        script->device = device;
    }
    return script;
}

struct script *script_hold(struct script *script)
{
    script->references++;
    return script;
}

void script_release(struct script *script)
{
    if (!script || --script->references)
        return;
    for (uint32_t i = 0; i < script->marks.count; i++)
        script_release(script->marks.items[i].callee);
    queries_give_back(script->device, script->blocks);
    free(script->marks.items);
    free(script->text.items);
    free(script);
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

uint32_t script_add_name(struct script *script, const char *name)
{
    if (!name || !*name || !list_reserve(&script->text, MAX_NAME_SIZE))
        return 0;
    uint32_t start = script->text.count;
    script->text.count += name_copy(script->text.items + start, MAX_NAME_SIZE, name) + 1;
    return start + 1;
}

const char *script_name(const struct script *script, const struct mark *mark)
{
    return mark->name ? script->text.items + mark->name - 1 : "";
}
