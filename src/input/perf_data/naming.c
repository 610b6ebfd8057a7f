#include "input/perf_data/naming.h"

#include "base/text.h"
#include "code/module.h"
#include "code/symbols/demangle.h"

struct named_module {
    uint32_t id;
    bool is_generated;
    const struct symbols *symbols; /* NULL if it has none that can be believed. */
    struct map places;             /* By address; see pack(). */
    struct map functions;          /* By start, so that each name is demangled once. */
};

struct named_frame {
    const struct module *module;
    uint64_t address;
    uint32_t stack;
};

struct naming {
    struct catalog *catalog;
    struct binaries *binaries;
    struct kernel *kernel;
    struct map modules;

    /* The last stack, root first. The next one mostly begins the same. */
    VEC(struct named_frame) last;
    bool last_is_complete;

    struct intern known_texts;
    VEC(const char *) catalog_texts; /* By their id in known_texts. */

    VEC(struct arg) args;
    VEC(char *) arg_texts;
    VEC(struct branch) branches;
};

struct naming *naming_new(struct catalog *catalog, struct binaries *binaries, struct kernel *kernel)
{
    struct naming *naming = must_calloc(1, sizeof *naming);
    *naming = (struct naming){.catalog = catalog, .binaries = binaries, .kernel = kernel};
    return naming;
}

static void forget_arg_texts(struct naming *naming)
{
    vec_each (text, &naming->arg_texts)
        free(*text);
    naming->arg_texts.count = 0;
}

void naming_free(struct naming *naming)
{
    map_each (entry, &naming->modules) {
        struct named_module *named = entry->pointer;
        map_free(&named->places);
        map_free(&named->functions);
    }
    map_free_objects(&naming->modules);
    vec_free(&naming->last);
    intern_free(&naming->known_texts);
    vec_free(&naming->catalog_texts);
    vec_free(&naming->args);
    forget_arg_texts(naming);
    vec_free(&naming->arg_texts);
    vec_free(&naming->branches);
    free(naming);
}

/* The catalog checks and copies a text each time that it is given one. */
static const char *name_text(struct naming *naming, const char *text)
{
    if (!text)
        return NULL;
    const char **kept = vec_at(&naming->catalog_texts, intern_text(&naming->known_texts, text));
    if (!*kept)
        *kept = catalog_text(naming->catalog, text);
    return *kept;
}

static struct named_module *name_module(struct naming *naming, struct module *module)
{
    struct named_module *named = map_pointer(&naming->modules, (uintptr_t)module);
    if (named)
        return named;
    named = map_object(&naming->modules, (uintptr_t)module, sizeof *named);
    if (!module->is_kernel) {
        named->is_generated = module->is_generated;
        named->id = catalog_module(naming->catalog, module->path, module->build_id, false);
        if (binaries_verify(naming->binaries, module))
            named->symbols = module_symbols(module);
    }
    return named;
}

/* A function's id in the low half, and how far into it an address lies in the high half. */
static uint64_t pack(uint32_t function, uint64_t offset)
{
    return offset << 32 | function;
}

static uint32_t add_function(struct naming *naming, uint32_t module, struct found_function found,
                             bool is_mangled)
{
    char *name = shown_name(found.name, is_mangled);
    uint32_t function = catalog_function(naming->catalog, module, name, found.start);
    free(name);
    return function;
}

static uint64_t look_up_in_kernel(struct naming *naming, uint64_t address)
{
    struct kernel_place place = kernel_find(naming->kernel, address);
    uint32_t module = catalog_module(naming->catalog, place.path, place.build_id, true);
    return pack(add_function(naming, module, place.function, true),
                place.address - place.function.start);
}

static uint64_t look_up(struct naming *naming, struct named_module *named, uint64_t address)
{
    struct found_function found = named->symbols ? symbols_find(named->symbols, address)
                                                 : (struct found_function){address, ""};
    uint32_t function = (uint32_t)map_number(&named->functions, found.start);
    if (!function) {
        function = add_function(naming, named->id, found, !named->is_generated);
        map_set_number(&named->functions, found.start, function);
    }
    return pack(function, address - found.start);
}

static uint64_t name_place(struct naming *naming, struct module *module, uint64_t address)
{
    struct named_module *named = name_module(naming, module);
    uint64_t place = map_number(&named->places, address);
    if (!place) {
        place = module->is_kernel ? look_up_in_kernel(naming, address)
                                  : look_up(naming, named, address);
        map_set_number(&named->places, address, place);
    }
    return place;
}

static uint32_t name_frame(struct naming *naming, uint32_t parent, const struct frame *frame)
{
    uint32_t function = (uint32_t)name_place(naming, frame->module, frame->address);
    /* Without the right file, an address is only an offset, which debug information misreads. */
    return naming->catalog->locator.locate && name_module(naming, frame->module)->symbols
               ? catalog_frame(naming->catalog, parent, function, frame->address)
               : catalog_stack(naming->catalog, parent, function);
}

static uint32_t name_stack(struct naming *naming, const struct raw_stack *raw)
{
    uint32_t stack = raw->complete && raw->depth ? 0 : STACK_CUT;
    size_t shared = raw->complete == naming->last_is_complete ? naming->last.count : 0;
    vec_reserve(&naming->last, raw->depth);
    for (size_t depth = 0; depth < raw->depth; depth++) {
        const struct frame *frame = &raw->frames[raw->depth - 1 - depth];
        struct named_frame *last = &naming->last.items[depth];
        if (depth >= shared || last->module != frame->module || last->address != frame->address) {
            *last = (struct named_frame){frame->module, frame->address,
                                         name_frame(naming, stack, frame)};
            shared = 0;
        }
        stack = last->stack;
    }
    naming->last.count = raw->depth;
    naming->last_is_complete = raw->complete;
    return stack;
}

static void name_args(struct naming *naming, struct args *args)
{
    forget_arg_texts(naming);
    naming->args.count = 0;
    for (uint32_t i = 0; i < args->count; i++) {
        struct arg arg = args->items[i];
        arg.name = name_text(naming, arg.name);
        if (arg.kind == ARG_TEXT) {
            vec_push(&naming->arg_texts, text_valid(arg.text));
            arg.text = *vec_last(&naming->arg_texts);
        }
        vec_push(&naming->args, arg);
    }
    args->items = naming->args.items;
}

static struct branch_end name_branch_end(struct naming *naming, struct branch_end end)
{
    uint64_t place = end.module ? name_place(naming, end.module, end.address)
                                : catalog_function(naming->catalog, 0, "[unknown]", 0);
    return (struct branch_end){.function = (uint32_t)place, .offset = (uint32_t)(place >> 32)};
}

static void name_branches(struct naming *naming, struct event_sample *sample)
{
    naming->branches.count = 0;
    for (uint32_t i = 0; i < sample->branch_count; i++) {
        struct branch branch = sample->branches[i];
        branch.from = name_branch_end(naming, branch.from);
        branch.to = name_branch_end(naming, branch.to);
        vec_push(&naming->branches, branch);
    }
    sample->branches = naming->branches.items;
}

void naming_apply(struct naming *naming, struct event *event)
{
    if (event->raw_stack)
        event->stack = name_stack(naming, event->raw_stack);
    event->raw_stack = NULL;
    if (event->type == EVENT_THREAD) {
        event->rename.name = name_text(naming, event->rename.name) ?: "";
        event->rename.process_name = name_text(naming, event->rename.process_name) ?: "";
    } else if (event->type == EVENT_LOSS) {
        event->loss.reason = name_text(naming, event->loss.reason);
    } else if (event->type == EVENT_SAMPLE) {
        event->sample.name = name_text(naming, event->sample.name) ?: "";
        event->sample.cgroup = name_text(naming, event->sample.cgroup);
        if (event->sample.args.count)
            name_args(naming, &event->sample.args);
        if (event->sample.branch_count)
            name_branches(naming, &event->sample);
    }
}
