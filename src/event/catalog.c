#include "event/catalog.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"

static uint32_t text_id(struct catalog *catalog, const char *text)
{
    char *valid = text_valid(text);
    size_t known = catalog->text.entries.count;
    uint32_t id = intern_text(&catalog->text, valid);
    if (id > known) {
        quota_take(&catalog->quota, QUOTA_NAMES, 1);
        quota_take(&catalog->quota, QUOTA_NAME_BYTES, strlen(valid));
    }
    free(valid);
    return id;
}

const char *catalog_text(struct catalog *catalog, const char *text)
{
    return intern_get(&catalog->text, text_id(catalog, text));
}

uint32_t catalog_track(struct catalog *catalog, struct track track)
{
    uint32_t key[] = {(uint32_t)track.pid, text_id(catalog, track.group ?: ""),
                      text_id(catalog, track.name ?: ""), text_id(catalog, track.unit ?: "")};
    uint32_t id = intern_bytes(&catalog->track_ids, key, sizeof key);
    quota_take(&catalog->quota, QUOTA_TRACKS, id == catalog->tracks.count);
    *vec_at(&catalog->tracks, id) =
        (struct track){track.pid, intern_get(&catalog->text, key[1]),
                       intern_get(&catalog->text, key[2]), intern_get(&catalog->text, key[3])};
    return id;
}

const struct arg *catalog_args(struct catalog *catalog, const struct arg *args, size_t count)
{
    struct arg kept[MAX_ARGS];
    memset(kept, 0, sizeof kept); /* The padding is compared too. */
    for (size_t i = 0; i < count; i++) {
        kept[i].name = args[i].name;
        kept[i].kind = args[i].kind;
        kept[i].value = args[i].value;
        kept[i].text = args[i].kind == ARG_TEXT ? catalog_text(catalog, args[i].text) : NULL;
    }
    return (const void *)intern_get(&catalog->args,
                                    intern_bytes(&catalog->args, kept, count * sizeof *kept));
}

struct catalog *catalog_new(void)
{
    struct catalog *catalog = must_calloc(1, sizeof *catalog);
    quota_begin(&catalog->quota, &(struct error){0});
    vec_push(&catalog->modules, (struct module_name){.path = "", .build_id = ""});
    vec_push(&catalog->functions, (struct function){.name = ""});
    vec_push(&catalog->stacks, (struct stack_node){.complete = true});
    vec_push(&catalog->threads, (struct thread){.name = "", .process_name = ""});
    vec_push(&catalog->tracks, (struct track){0, "", "", ""});
    vec_push(&catalog->lines, (struct source_line){.file = ""});
    catalog_stack(catalog, 0, catalog_function(catalog, 0, "[cut stack]", 0));
    catalog->stacks.items[STACK_CUT].complete = false;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    vec_free(&catalog->modules);
    vec_free(&catalog->functions);
    vec_free(&catalog->stacks);
    vec_free(&catalog->threads);
    vec_free(&catalog->tracks);
    vec_free(&catalog->lines);
    intern_free(&catalog->line_ids);
    map_free(&catalog->function_lines);
    map_free(&catalog->located_stack_ids);
    intern_free(&catalog->track_ids);
    map_free(&catalog->ended_threads);
    map_free(&catalog->threads_by_pid);
    intern_free(&catalog->text);
    intern_free(&catalog->args);
    map_free(&catalog->module_ids);
    map_free(&catalog->function_ids);
    map_free(&catalog->stack_ids);
    map_free(&catalog->live_threads);
    free(catalog);
}

uint32_t catalog_module(struct catalog *catalog, const char *path, const char *build_id,
                        bool is_kernel)
{
    uint32_t path_id = text_id(catalog, path), build = text_id(catalog, build_id);
    uint32_t id = (uint32_t)map_number(&catalog->module_ids, map_pair(path_id, build));
    if (!id) {
        quota_take(&catalog->quota, QUOTA_NAMES, 1);
        id = (uint32_t)catalog->modules.count;
        vec_push(&catalog->modules,
                 (struct module_name){.path = intern_get(&catalog->text, path_id),
                                      .build_id = intern_get(&catalog->text, build),
                                      .is_kernel = is_kernel});
        map_set_number(&catalog->module_ids, map_pair(path_id, build), id);
    }
    return id;
}

uint32_t catalog_function(struct catalog *catalog, uint32_t module, const char *name,
                          uint64_t start)
{
    const char *path = catalog->modules.items[module].path;
    char *made = *name ? NULL : must_format("%s+0x%" PRIx64, path_base(path), start);
    uint32_t name_id = text_id(catalog, made ? made : name);
    free(made);
    uint32_t id = (uint32_t)map_number(&catalog->function_ids, map_pair(module, name_id));
    if (!id) {
        quota_take(&catalog->quota, QUOTA_NAMES, 1);
        id = (uint32_t)catalog->functions.count;
        vec_push(&catalog->functions, (struct function){intern_get(&catalog->text, name_id), module,
                                                        !*name, KIND_PROGRAM});
        map_set_number(&catalog->function_ids, map_pair(module, name_id), id);
    }
    return id;
}

static uint32_t add_stack(struct catalog *catalog, uint32_t parent, uint32_t function,
                          uint32_t line)
{
    quota_take(&catalog->quota, QUOTA_FRAMES, 1);
    struct stack_node above = catalog->stacks.items[parent];
    uint32_t plain = line || above.plain != parent ? catalog_stack(catalog, above.plain, function)
                                                   : (uint32_t)catalog->stacks.count;
    vec_push(&catalog->stacks,
             (struct stack_node){parent, function, above.depth + 1, line, plain, above.complete});
    return (uint32_t)catalog->stacks.count - 1;
}

uint32_t catalog_stack(struct catalog *catalog, uint32_t parent, uint32_t function)
{
    uint32_t id = (uint32_t)map_number(&catalog->stack_ids, map_pair(parent, function));
    if (!id) {
        id = add_stack(catalog, parent, function, 0);
        map_set_number(&catalog->stack_ids, map_pair(parent, function), id);
    }
    return id;
}

uint32_t catalog_line(struct catalog *catalog, struct source_line line)
{
    uint32_t key[] = {text_id(catalog, line.file), line.number, line.is_inlined};
    uint32_t id = intern_bytes(&catalog->line_ids, key, sizeof key);
    line.file = intern_get(&catalog->text, key[0]);
    *vec_at(&catalog->lines, id) = line;
    return id;
}

uint32_t catalog_stack_at(struct catalog *catalog, uint32_t parent, uint32_t function,
                          uint32_t line)
{
    if (!line)
        return catalog_stack(catalog, parent, function);
    uint32_t place = (uint32_t)map_number(&catalog->function_lines, map_pair(function, line));
    if (!place) {
        place = (uint32_t)catalog->function_lines.count + 1;
        map_set_number(&catalog->function_lines, map_pair(function, line), place);
    }
    uint32_t id = (uint32_t)map_number(&catalog->located_stack_ids, map_pair(parent, place));
    if (!id) {
        id = add_stack(catalog, parent, function, line);
        map_set_number(&catalog->located_stack_ids, map_pair(parent, place), id);
    }
    return id;
}

char *stack_label(const struct catalog *catalog, uint32_t stack)
{
    const char *name = stack_function(catalog, stack)->name;
    const struct source_line *line = stack_line(catalog, stack);
    return line->number
               ? must_format("%s (%s:%" PRIu32 ")", name, path_base(line->file), line->number)
               : must_strdup(name);
}

uint32_t catalog_adopt_stack(struct catalog *catalog, const struct catalog *from, uint32_t stack)
{
    if (stack <= STACK_CUT)
        return stack;
    uint32_t parent = catalog_adopt_stack(catalog, from, from->stacks.items[stack].parent);
    const struct function *function = stack_function(from, stack);
    const struct module_name *name = stack_module(from, stack);
    uint32_t module =
        function->module ? catalog_module(catalog, name->path, name->build_id, name->is_kernel) : 0;
    uint32_t id = catalog_function(catalog, module, function->name, 0);
    catalog->functions.items[id].is_nameless = function->is_nameless;
    catalog->functions.items[id].kind = function->kind;
    catalog->modules.items[module].has_places = name->has_places;
    catalog->modules.items[module].is_plumbing = name->is_plumbing;
    return catalog_stack(catalog, parent, id);
}

uint32_t catalog_blocked_stack(struct catalog *catalog, uint32_t stack)
{
    return catalog_stack(catalog, stack, catalog_function(catalog, 0, BLOCKED_FRAME, 0));
}

/* A process is called after its latest main thread, or failing that, after any with a name. */
static void update_process_name(struct catalog *catalog, uint32_t id)
{
    const struct thread *thread = &catalog->threads.items[id];
    if (thread->tid == thread->pid || !*catalog_process_name(catalog, thread->pid))
        map_set_number(&catalog->threads_by_pid, (uint32_t)thread->pid, id);
}

void catalog_assign_thread(struct catalog *catalog, struct event *event)
{
    event->thread = 0;
    if (event->type == EVENT_MARK || event->type == EVENT_TRIGGER)
        quota_take(&catalog->quota, QUOTA_MARKS, 1);
    if (!event->tid)
        return;
    uint32_t id = (uint32_t)map_number(&catalog->live_threads, (uint32_t)event->tid);
    if (event->type == EVENT_TRIGGER_END) /* It can come just after the thread's own end. */
        return;
    if (!id && event->type > EVENT_STORED_END) /* So can what was timed on another clock. */
        id = (uint32_t)map_number(&catalog->ended_threads, (uint32_t)event->tid);
    if (!id || catalog->threads.items[id].pid != event->pid) {
        quota_take(&catalog->quota, QUOTA_THREADS, 1);
        id = (uint32_t)catalog->threads.count;
        vec_push(&catalog->threads, (struct thread){event->pid, event->tid, "", ""});
        map_set_number(&catalog->live_threads, (uint32_t)event->tid, id);
    }
    event->thread = id;
    if (event->type == EVENT_THREAD) {
        catalog->threads.items[id].name = event->rename.name;
        catalog->threads.items[id].process_name = event->rename.process_name;
        update_process_name(catalog, id);
    } else if (event->type == EVENT_STATE && event->state.state == THREAD_GONE) {
        map_remove(&catalog->live_threads, (uint32_t)event->tid);
        map_set_number(&catalog->ended_threads, (uint32_t)event->tid, id);
    }
}

const char *catalog_process_name(const struct catalog *catalog, pid_t pid)
{
    return catalog->threads.items[map_number(&catalog->threads_by_pid, (uint32_t)pid)].process_name;
}

void catalog_forget_threads(struct catalog *catalog)
{
    catalog->threads.count = 1;
    map_free(&catalog->ended_threads);
    map_free(&catalog->threads_by_pid);
    map_free(&catalog->live_threads);
}

void catalog_path(const struct catalog *catalog, uint32_t stack, struct stack_path *path)
{
    path->count = catalog->stacks.items[stack].depth;
    vec_reserve(path, path->count);
    for (size_t i = path->count; i--; stack = catalog->stacks.items[stack].parent)
        path->items[i] = stack;
}

uint32_t catalog_common_stack(const struct catalog *catalog, uint32_t a, uint32_t b)
{
    while (a != b) {
        uint32_t *later = a > b ? &a : &b;
        *later = catalog->stacks.items[*later].parent;
    }
    return a;
}

uint32_t catalog_real_stack(const struct catalog *catalog, uint32_t stack)
{
    while (stack_line(catalog, stack)->is_inlined)
        stack = catalog->stacks.items[stack].parent;
    return stack;
}

uint32_t catalog_user_stack(const struct catalog *catalog, uint32_t stack)
{
    while (stack_module(catalog, stack)->is_kernel)
        stack = catalog->stacks.items[stack].parent;
    return stack;
}

bool stack_is_startup(const struct catalog *catalog, uint32_t stack)
{
    const struct stack_node *node = &catalog->stacks.items[stack];
    if (!node->complete || node->depth > 3 || stack_module(catalog, stack)->is_kernel)
        return false;
    return node->depth <= 1 || strcmp(stack_function(catalog, stack)->name, "runtime.main") == 0 ||
           (strncmp(path_base(stack_module(catalog, stack)->path), "libc.so", 7) == 0 &&
            stack_is_startup(catalog, node->parent));
}
