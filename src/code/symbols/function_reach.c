#include "code/symbols/function_reach.h"

#include "base/file.h"

#define MAX_RANGES 32
#define MAX_SCANNED 65536

static bool is_stub_for(const char *stub, const char *name)
{
    size_t size = strlen(name);
    return strncmp(stub, name, size) == 0 && strcmp(stub + size, "@plt") == 0;
}

/* A library calls even its own exported functions through stubs. Gives 0 for another module's. */
static uint64_t behind_stub(struct module *module, const char *stub)
{
    const struct symbols *symbols = module_symbols(module);
    vec_each (symbol, &symbols->named)
        if (is_stub_for(stub, symbol_name(symbols, symbol)))
            return symbol->start;
    return 0;
}

/* Every byte is tried as a jump. One that lands just on a function's start is very likely real. */
static void add_jump_targets(struct function_reach *reach, const struct arch *arch,
                             struct code_range from)
{
    uint8_t *code = must_calloc(MIN(from.size, MAX_SCANNED) + 1, 1);
    size_t size = module_read_code(reach->module, from.start, code, MIN(from.size, MAX_SCANNED));
    for (size_t at = 0; at < size && reach->ranges.count < MAX_RANGES; at++) {
        uint64_t target = arch->jump_target(cursor_over(code + at, size - at), from.start + at);
        if (!target || function_reach_has(reach, reach->module, target))
            continue;
        struct found_function named = symbols_find(module_symbols(reach->module), target);
        if (named.start == target && path_has_suffix(named.name, "@plt")) {
            reach->leaves_module = true;
            target = behind_stub(reach->module, named.name);
        }
        const struct code_range *range = cfi_function_at(module_cfi(reach->module, arch), target);
        if (range && range->start == target && !function_reach_has(reach, reach->module, target))
            vec_push(&reach->ranges, *range);
    }
    free(code);
}

void function_reach_find(struct function_reach *reach, struct module *module,
                         const struct arch *arch, struct code_range function)
{
    *reach = (struct function_reach){.module = module_retain(module)};
    vec_push(&reach->ranges, function);
    for (size_t i = 0; i < reach->ranges.count; i++)
        add_jump_targets(reach, arch, reach->ranges.items[i]);
}

void function_reach_free(struct function_reach *reach)
{
    module_release(reach->module);
    vec_free(&reach->ranges);
}

bool function_reach_has(const struct function_reach *reach, const struct module *module,
                        uint64_t address)
{
    if (module != reach->module)
        return reach->leaves_module;
    vec_each (range, &reach->ranges)
        if (address - range->start < range->size)
            return true;
    return false;
}

bool function_reach_is_entry(const struct function_reach *reach, struct module *module,
                             uint64_t address)
{
    uint64_t entry = reach->ranges.items[0].start;
    if (module == reach->module && address == entry)
        return true;
    struct found_function stub = symbols_find(module_symbols(module), address);
    const struct symbols *own = module_symbols(reach->module);
    for (size_t i = vec_rank(&own->named, start, entry); i-- && own->named.items[i].start == entry;)
        if (stub.start == address && is_stub_for(stub.name, symbol_name(own, &own->named.items[i])))
            return true;
    return false;
}
