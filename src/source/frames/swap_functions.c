#include "source/frames/swap_functions.h"

#include "base/file.h"

#define LAYER_FILE "libVkLayer_rearview.so"

struct exported {
    const char *file, *name; /* The start of the file's name, and the function's. */
    bool is_vulkan;
    uint64_t min_size;
};

/* With libglvnd, libGL's function is only a jump to that of libGLX. */
static const struct exported glx = {"libGLX.so", "glXSwapBuffers", false, 0},
                             whole_gl = {"libGL.so", "glXSwapBuffers", false, 32},
                             egl = {"libEGL.so", "eglSwapBuffers", false, 0},
                             loader = {"libvulkan.so", "vkQueuePresentKHR", true, 0};

static bool is_named(const struct module *module, const char *start)
{
    return strncmp(path_base(module->path), start, strlen(start)) == 0;
}

static bool has_answer_for(const struct driver_query *query, const struct module *module)
{
    vec_each (function, &query->functions)
        if (driver_function_is_in(function, module))
            return true;
    return false;
}

bool swap_finder_notice(struct swap_finder *finder, const struct module *module)
{
    bool is_egl = is_named(module, egl.file);
    bool is_vulkan = !finder->skips_vulkan && is_named(module, loader.file);
    if (is_egl)
        driver_query_start(&finder->egl, "egl");
    if (is_vulkan)
        driver_query_start(&finder->vulkan, "vulkan");
    return is_egl || is_vulkan || is_named(module, glx.file) || is_named(module, whole_gl.file) ||
           has_answer_for(&finder->egl, module) || has_answer_for(&finder->vulkan, module);
}

/* Returns whether the mapping holds that address of its file. */
static bool add(struct swap_functions *list, const struct mapping *mapping, uint64_t file_address,
                bool is_vulkan)
{
    uint64_t address = file_address + mapping->bias;
    if (address < mapping->start || address >= mapping->end)
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].address == address)
            return true;
    if (list->count < MAX_SWAP_FUNCTIONS)
        list->items[list->count++] = (struct swap_function){address, is_vulkan};
    return true;
}

static void add_exported(struct swap_functions *list, const struct process *process,
                         const struct exported *wanted)
{
    vec_each (mapping, &process->code.space) {
        if (!is_named(mapping->module, wanted->file))
            continue;
        const struct symbols *symbols = module_symbols(mapping->module);
        vec_each (symbol, &symbols->named)
            if (symbol->size >= wanted->min_size && !(symbol->flags & SYMBOL_STUB) &&
                strcmp(symbol_name(symbols, symbol), wanted->name) == 0)
                add(list, mapping, symbol->start, wanted->is_vulkan);
    }
}

/* Returns whether the process has any of them. */
static bool add_answers(struct swap_functions *list, const struct process *process,
                        const struct driver_query *query, bool is_vulkan)
{
    bool has_any = false;
    vec_each (function, &query->functions)
        vec_each (mapping, &process->code.space)
            if (driver_function_is_in(function, mapping->module))
                has_any |= add(list, mapping, function->address, is_vulkan);
    return has_any;
}

/* The layer reports the presents itself. */
static bool has_layer(const struct process *process)
{
    vec_each (mapping, &process->code.space)
        if (is_named(mapping->module, LAYER_FILE))
            return true;
    return false;
}

struct swap_functions swap_finder_list(const struct swap_finder *finder,
                                       const struct process *process)
{
    struct swap_functions list = {0};
    add_exported(&list, process, &glx);
    add_exported(&list, process, &whole_gl);
    add_exported(&list, process, &egl);
    if (finder->vulkan.state == QUERY_DONE && !has_layer(process) &&
        !add_answers(&list, process, &finder->vulkan, true))
        add_exported(&list, process, &loader);
    add_answers(&list, process, &finder->egl, false);
    return list;
}

bool swap_finder_poll(struct swap_finder *finder, uint64_t now_ns)
{
    bool has_egl = driver_query_poll(&finder->egl, now_ns);
    return driver_query_poll(&finder->vulkan, now_ns) || has_egl;
}

void swap_finder_free(struct swap_finder *finder)
{
    driver_query_free(&finder->egl);
    driver_query_free(&finder->vulkan);
}
