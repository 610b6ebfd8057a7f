#include "code/process/process_code.h"

#include "code/process/remapped_text.h"
#include "code/runtimes/memory.h"

/* A JIT makes mappings without end, and each search reads /proc. */
#define MOST_BLIND_SEARCHES 8

/* A process can change its root at any time, and no record says so. */
static void update_root(struct process_code *code, struct module_cache *cache, pid_t pid, pid_t tid)
{
    if (!code->identity.born_boot_ns)
        code->identity = identity_assumed(pid, module_cache_created_boot_ns(cache));
    struct root_folder *root = root_folder_retain(module_cache_root(cache, tid));
    if (!root || root == code->identity.root) {
        root_folder_release(root);
        return;
    }
    root_folder_release(code->identity.root);
    code->identity.root = root;
    identity_update(&code->identity, pid, tid);
}

/* The process as its runtimes see it; NULL if it is not live. */
static const struct runtime_process *describe(const struct process_code *code,
                                              const struct code_request *request,
                                              struct runtime_process *process)
{
    if (request)
        *process = (struct runtime_process){request->pid, &code->identity, request->clock};
    return request ? process : NULL;
}

static struct runtime *start_runtime(struct process_code *code, const struct code_request *request,
                                     const struct runtime_type *type, struct runtime *parent,
                                     uint64_t forked_ns)
{
    struct runtime *runtime =
        runtime_new(type, request ? module_cache_notes(request->cache) : NULL);
    vec_push(&code->runtimes, runtime);
    if (request && type->reads_memory)
        runtime_open_memory(runtime, request->pid, request->tid);
    if (request && type->start)
        identity_update(&code->identity, request->pid, request->tid);
    if (type->start)
        type->start(runtime, describe(code, request, &(struct runtime_process){0}), parent,
                    forked_ns);
    if (request && type->refresh)
        module_cache_watch(request->cache, runtime);
    return runtime;
}

/* The process's runtime of that type, which this mapping may be the first sign of; or NULL. */
static struct runtime *find_runtime(struct process_code *code, const struct code_request *request,
                                    const struct runtime_type *type, const struct mapped_file *file,
                                    const struct module *module)
{
    vec_each (runtime, &code->runtimes)
        if ((*runtime)->type == type)
            return *runtime;
    bool is_recognised = module->recognised_by == type ||
                         (type->recognises_mapping && type->recognises_mapping(file, module));
    if (!is_recognised || (!request && !type->works_offline))
        return NULL;
    if (request && !file->inode)
        update_root(code, request->cache, request->pid, request->tid);
    return start_runtime(code, request, type, NULL, 0);
}

static const struct module *add_mapping(struct process_code *code,
                                        const struct code_request *request,
                                        const struct mapped_file *file, struct module *module)
{
    const struct runtime_process *process = describe(code, request, &(struct runtime_process){0});
    struct module *claimed = NULL;
    for (const struct runtime_type *const *type = runtime_types; *type; type++) {
        struct runtime *runtime = find_runtime(code, request, *type, file, module);
        if (runtime && (*type)->map && (*type)->map(runtime, process, file, module) && !claimed)
            claimed = runtime->module;
    }
    struct mapping mapping = {file->start, file->start + file->size, 0, claimed ?: module};
    if (!claimed && (file->inode || module->fd >= 0))
        mapping.bias = file->start - module_address_of(module, file->file_offset, file->size);
    address_space_map(&code->space, mapping);
    return mapping_has_file(file) ? module : mapping.module;
}

/* Text is remapped over the file's mapping, which is known only if it was there to be seen. */
static bool may_be_remapped_text(struct process_code *code, const struct mapped_file *file,
                                 const struct module *module)
{
    if (module->machine || module->trampolines ||
        (file->path[0] == '[' && !mapping_is_anonymous(file)))
        return false;
    const struct mapping *old = address_space_find(&code->space, file->start);
    if (old)
        return old->module->machine;
    return code->blind_searches < MOST_BLIND_SEARCHES && ++code->blind_searches;
}

const struct module *process_code_map(struct process_code *code, const struct code_request *request,
                                      const struct mapped_file *file)
{
    if (file->inode)
        update_root(code, request->cache, request->pid, request->tid);
    struct module *module =
        module_cache_find(request->cache, request->tid, code->identity.root, file);
    struct mapped_file text = *file;
    struct module *original = NULL;
    if (may_be_remapped_text(code, file, module)) {
        update_root(code, request->cache, request->pid, request->tid);
        original = remapped_text_find(request, code->identity.root, &text);
    }
    return add_mapping(code, request, &text, original ?: module);
}

void process_code_map_offline(struct process_code *code, const struct mapped_file *file,
                              struct module *module)
{
    add_mapping(code, NULL, file, module);
}

void process_code_fork(struct process_code *child, const struct code_request *request,
                       struct process_code *parent, pid_t parent_pid, uint64_t time_ns)
{
    process_code_free(child);
    address_space_copy(&child->space, &parent->space);
    if (request) {
        update_root(parent, request->cache, parent_pid, parent_pid);
        child->identity = identity_of_child(&parent->identity, request->pid);
    }
    /* From here on the two may put different code at one address, so each has its own runtimes. */
    vec_each (inherited, &parent->runtimes) {
        struct runtime *own =
            start_runtime(child, request, (*inherited)->type, *inherited, time_ns);
        vec_each (mapping, &child->space) {
            if (mapping->module == (*inherited)->module) {
                module_release(mapping->module);
                mapping->module = module_retain(own->module);
            }
        }
    }
}

void process_code_exec(struct process_code *code)
{
    address_space_clear(&code->space);
    code->blind_searches = 0;
    vec_each (runtime, &code->runtimes) {
        (*runtime)->has_ended = true;
        module_release((*runtime)->module);
    }
    vec_free(&code->runtimes);
}

void process_code_free(struct process_code *code)
{
    process_code_exec(code);
    identity_free(&code->identity);
}
