#include "trigger/points/listing.h"

#include <fnmatch.h>

#include "base/file.h"
#include "base/text.h"
#include "code/symbols/demangle.h"
#include "trigger/points/point.h"
#include "trigger/spec.h"

static bool fits_pattern(const char *pattern, const char *name)
{
    return !pattern || strcasestr(name, pattern) || fnmatch(pattern, name, 0) == 0;
}

static uint32_t keep_text(struct listing *listing, const char *text)
{
    char *valid = text_valid(text);
    uint32_t id = intern_text(&listing->texts, valid);
    free(valid);
    return id;
}

/* NULL if the pattern leaves it out. */
static struct listed_point *point_for(struct listing *listing, const char *name, const char *path)
{
    if (!fits_pattern(listing->pattern, name))
        return NULL;
    uint32_t name_id = keep_text(listing, name), module_id = keep_text(listing, path_base(path));
    uint64_t key = map_pair(name_id, module_id);
    if (!map_number(&listing->places, key)) {
        vec_push(&listing->points,
                 (struct listed_point){.name = intern_get(&listing->texts, name_id),
                                       .module = intern_get(&listing->texts, module_id)});
        map_set_number(&listing->places, key, listing->points.count);
    }
    return &listing->points.items[map_number(&listing->places, key) - 1];
}

static void add_probes(struct listing *listing, const struct module *module)
{
    struct usdt_list probes = {0};
    usdt_load(module->fd, &probes);
    vec_each (probe, &probes) {
        char *name = must_format(PROBE_PREFIX "%s:%s", probe->provider, probe->name);
        struct listed_point *point = point_for(listing, name, module->path);
        free(name);
        if (!point)
            continue;
        point->is_probe = true;
        point->has_semaphore |= probe->semaphore != 0;
        point->argument_count = usdt_argument_count(probe->arguments);
        point->place_count++;
    }
    usdt_list_free(&probes);
}

void listing_add_module(struct listing *listing, struct module *module, bool is_asked_for)
{
    add_probes(listing, module);
    if (!is_asked_for && !listing->pattern && module_is_system_library(module))
        return;
    const struct symbols *symbols = module_symbols(module);
    uint64_t last_start = 0;
    const struct listed_point *last = NULL;
    vec_each (symbol, &symbols->named) {
        const char *mangled = symbol_name(symbols, symbol);
        if (symbol->flags & (SYMBOL_STUB | SYMBOL_RESOLVER) || symbol_is_piece(mangled))
            continue;
        char *name = demangle(mangled);
        struct listed_point *point = point_for(listing, name, module->path);
        free(name);
        if (point && (point != last || symbol->start != last_start || !point->place_count))
            point->place_count++;
        last = point;
        last_start = symbol->start;
    }
}

void listing_add_sample(struct listing *listing, const struct catalog *catalog, uint32_t stack)
{
    listing->sample_count++;
    for (; stack > STACK_CUT; stack = catalog->stacks.items[stack].parent) {
        const struct module_name *module = stack_module(catalog, stack);
        bool is_generated = module->has_places || strcmp(module->path, JIT_PATH) == 0;
        if (module->is_kernel || (module->path[0] != '/' && !is_generated) ||
            stack_is_startup(catalog, stack) ||
            strcmp(stack_function(catalog, stack)->name, "[unknown]") == 0 ||
            path_has_suffix(stack_function(catalog, stack)->name, "@plt"))
            continue;
        struct listed_point *point =
            point_for(listing, stack_function(catalog, stack)->name, module->path);
        if (point && point->last_sample != listing->sample_count) {
            point->last_sample = listing->sample_count;
            point->sample_count++;
        }
    }
}

static int by_interest(const void *left, const void *right)
{
    const struct listed_point *a = left, *b = right;
    return ORDER(b->sample_count, a->sample_count)
               ?: ORDER(b->is_probe, a->is_probe)
               ?: strcmp(a->name, b->name)
               ?: strcmp(a->module, b->module);
}

void listing_sort(struct listing *listing)
{
    vec_sort(&listing->points, by_interest);
}

void listing_free(struct listing *listing)
{
    vec_free(&listing->points);
    intern_free(&listing->texts);
    map_free(&listing->places);
}
