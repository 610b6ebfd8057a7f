#include "source/sampled_calls/named_frames.h"

#include "code/runtimes/go/go.h"
#include "code/runtimes/places.h"

/* As with symbols, a single word stands for a method only in the program's own code, unless the
 * module is named. */
static bool is_match(const struct function_query *query, const char *name, const char *path,
                     bool is_own)
{
    if (!strstr(name, query->word) ||
        !function_query_fits_module(query, &(struct module){.path = (char *)path}))
        return false;
    struct function_name parts;
    function_name_parse(&parts, name);
    enum name_match match = function_name_match(&query->parts, &parts);
    function_name_free(&parts);
    return strcmp(name, query->name) == 0 ||
           match >= (is_own || query->module ? MATCH_LOOSE : MATCH_EXACT);
}

enum frame_match named_frame_match(const struct raw_stack *stack, uint32_t at, uint64_t time_ns,
                                   const char *text, const struct function_query *query)
{
    const struct frame *frame = &stack->frames[at];
    struct module *module = frame->module;
    struct place place = {.kind = KIND_PROGRAM};
    char *owned = NULL;
    if (module->is_view) {
        place = (struct place){go_inlined_name(stack, at), .kind = KIND_LIBRARY};
    } else if (!module->runtime) {
        return FRAME_IS_OTHER;
    } else if (!(frame->address & PLACE_BIT)) {
        place.name = owned = runtime_name(module->runtime, frame->address, time_ns).name;
    } else if (frame->address != PLACE_UNKNOWN) {
        place = runtime_place_at(module->runtime, frame->address);
    }
    if (!place.name)
        return FRAME_IS_UNKNOWN;
    const char *path = place.file_is_module ? place.file
                       : module->runtime    ? module->runtime->type->module_path
                                            : module->path;
    bool is_it = strcmp(place.name, text) == 0 ||
                 is_match(query, place.name, path, place.kind == KIND_PROGRAM);
    free(owned);
    return is_it ? FRAME_IS_IT : FRAME_IS_OTHER;
}
