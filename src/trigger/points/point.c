#include "trigger/points/point.h"

#include "trigger/spec.h"

void point_parse(struct point *point, const char *text)
{
    *point = (struct point){.text = must_strdup(text)};
    if (!point_is_probe(text)) {
        function_query_parse(&point->function, text);
        return;
    }
    const char *provider = text + strlen(PROBE_PREFIX);
    size_t size = strcspn(provider, ":");
    point->provider = must_format("%.*s", (int)size, provider);
    point->probe = must_strdup(provider + size + (provider[size] == ':'));
}

void point_free(struct point *point)
{
    free(point->text);
    free(point->provider);
    free(point->probe);
    function_query_free(&point->function);
}

/* DTrace's scripts write query__start as query-start. */
static bool is_same_name(const char *wanted, const char *name)
{
    for (; *wanted; wanted++, name++) {
        if (*wanted == '-' && strncmp(name, "__", 2) == 0)
            name++;
        else if (*wanted != *name)
            return false;
    }
    return !*name;
}

static struct location location_at(struct module *module, uint64_t address, uint64_t size)
{
    const struct code_range *around = cfi_function_at(module_cfi(module, ARCH_NATIVE), address);
    return (struct location){address,
                             !size && around ? *around : (struct code_range){address, size},
                             .is_resolver = false};
}

static void find_probes(const struct point *point, struct module *module,
                        struct location_list *found)
{
    struct usdt_list probes = {0};
    usdt_load(module->fd, &probes);
    vec_each (probe, &probes) {
        if (!is_same_name(point->provider, probe->provider) ||
            !is_same_name(point->probe, probe->name))
            continue;
        vec_push(found, location_at(module, probe->address, 0));
        vec_last(found)->arguments = must_strdup(probe->arguments);
        vec_last(found)->semaphore = probe->semaphore;
    }
    usdt_list_free(&probes);
}

void point_find(const struct point *point, struct module *module, struct location_list *found)
{
    struct symbol_list symbols = {0};
    if (point->probe && module->fd >= 0)
        find_probes(point, module, found);
    else if (point->text && module->fd >= 0)
        function_query_find(&point->function, module, &symbols);
    vec_each (symbol, &symbols) {
        vec_push(found, location_at(module, symbol->start, symbol->size));
        vec_last(found)->is_resolver = symbol->flags & SYMBOL_RESOLVER;
    }
    vec_free(&symbols);
}

bool point_has_provider(const struct point *point, const struct module *module)
{
    struct usdt_list probes = {0};
    bool has_it = false;
    if (module->fd >= 0)
        usdt_load(module->fd, &probes);
    vec_each (probe, &probes)
        has_it |= is_same_name(point->provider, probe->provider);
    usdt_list_free(&probes);
    return has_it;
}
