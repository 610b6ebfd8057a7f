#include "export/json_parts.h"

void json_stack(struct json *json, const struct catalog *catalog, uint32_t stack,
                struct stack_path *path)
{
    catalog_path(catalog, stack, path);
    json_open(json, "stack", '[');
    vec_each (node, path)
        if (*node != STACK_CUT)
            json_string(json, NULL, stack_function(catalog, *node)->name);
    json_close(json, ']');
    json_bool(json, "complete", stack && catalog->stacks.items[stack].complete);
}
