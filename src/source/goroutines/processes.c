#include "source/goroutines/state.h"

#include "code/runtimes/go/go.h"
#include "code/runtimes/runtime.h"

/* Go never frees a goroutine's struct, so this bounds only a target that lies. */
#define MOST_GOROUTINES 200000

static const struct mapping *find_runtime(const struct process *process)
{
    vec_each (mapping, &process->code.space)
        if (process->code.runtimes.count && go_is_module(mapping->module))
            return mapping;
    return NULL;
}

static void forget_functions(struct go_process *process)
{
    vec_each (function, &process->functions)
        module_release(function->module);
    process->functions.count = 0;
}

static void add_functions(struct go_process *process, const struct mapping *mapping, size_t trigger,
                          const struct function_query *query)
{
    struct symbol_list found = {0};
    function_query_find(query, mapping->module, &found);
    vec_each (symbol, &found)
        if (go_has_function(mapping->module, symbol->start) &&
            symbol->start + mapping->bias - mapping->start < mapping->end - mapping->start)
            vec_push(&process->functions,
                     (struct timed_function){trigger,
                                             module_retain(mapping->module),
                                             {symbol->start, symbol->size},
                                             go_call_point(mapping->module, symbol->start) +
                                                 mapping->bias,
                                             NULL});
    const char *name = found.count ? NULL : go_find_name(mapping->module, query);
    if (name)
        vec_push(
            &process->functions,
            (struct timed_function){trigger, module_retain(mapping->module), .inlined_name = name});
    vec_free(&found);
}

/* Go cannot unload a plugin, so its code only ever grows. */
static void find_functions(const struct goroutine_calls *calls, struct go_process *process)
{
    size_t count = 0;
    vec_each (mapping, &process->process->code.space)
        count += go_is_module(mapping->module);
    if (count == process->mapping_count)
        return;
    process->mapping_count = count;
    forget_functions(process);
    const struct trigger_list *list = calls->functions->list;
    vec_each (mapping, &process->process->code.space)
        for (size_t i = 0; go_is_module(mapping->module) && i < list->count; i++)
            if (list->items[i].type->subject == SUBJECT_CALL && calls->functions->queries[i].name)
                add_functions(process, mapping, i, &calls->functions->queries[i]);
}

void go_process_free(struct goroutine_calls *calls, struct go_process *process)
{
    map_each (entry, &process->goroutines) {
        struct goroutine *goroutine = entry->pointer;
        goroutine_end_calls(calls, goroutine, UINT64_MAX);
        whereabouts_clear(&goroutine->where);
        vec_free(&goroutine->calls);
        vec_free(&goroutine->next.frames);
    }
    map_free_objects(&process->goroutines);
    map_free(&process->by_stack_top);
    map_free(&process->by_thread);
    map_free(&process->outer_tids);
    map_free(&process->inner_tids);
    vec_free(&process->busy);
    forget_functions(process);
    vec_free(&process->functions);
    module_release(process->module);
    free(process);
}

static void remove_process(struct goroutine_calls *calls, struct go_process *process)
{
    map_remove(&calls->processes, (uint32_t)process->pid);
    go_process_free(calls, process);
}

struct go_process *go_process_of(struct goroutine_calls *calls, struct process *process)
{
    const struct mapping *runtime = find_runtime(process);
    struct go_process *known = map_pointer(&calls->processes, (uint32_t)process->pid);
    if (known && (!runtime || runtime->module != known->module || runtime->bias != known->bias)) {
        remove_process(calls, known);
        known = NULL;
    }
    if (!runtime)
        return NULL;
    if (!known) {
        known = map_object(&calls->processes, (uint32_t)process->pid, sizeof *known);
        *known = (struct go_process){process->pid, process, module_retain(runtime->module),
                                     .bias = runtime->bias};
    }
    known->process = process;
    find_functions(calls, known);
    return known;
}

void go_processes_update(struct goroutine_calls *calls)
{
    const struct tasks *tasks = calls->functions->tasks;
    VEC(struct go_process *) ended = {0};
    map_each (entry, &calls->processes)
        if (!tasks_find_process(tasks, (pid_t)entry->key))
            vec_push(&ended, entry->pointer);
    vec_each (process, &ended)
        remove_process(calls, *process);
    vec_free(&ended);
    map_each (entry, &tasks->processes)
        go_process_of(calls, entry->pointer);
}

struct goroutine *go_process_goroutine(struct go_process *process, uint64_t g)
{
    if (process->goroutines.count == MOST_GOROUTINES)
        return map_pointer(&process->goroutines, g);
    struct goroutine *goroutine = map_object(&process->goroutines, g, sizeof *goroutine);
    goroutine->g = g;
    return goroutine;
}

void go_process_set_busy(struct go_process *process, struct goroutine *goroutine)
{
    if (!goroutine->is_busy)
        vec_push(&process->busy, goroutine);
    goroutine->is_busy = true;
}
