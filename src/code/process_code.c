#include "code/process_code.h"

#include <fcntl.h>

#include "code/jitdump.h"
#include "code/perf_map.h"

/* The kernel's own mappings, such as [vsyscall], are in every process and no JIT's. */
static bool may_be_generated(const struct mapped_file *file)
{
    return !mapping_has_file(file) &&
           (file->path[0] != '[' || strncmp(file->path, "[anon", 5) == 0 ||
            strcmp(file->path, "[heap]") == 0);
}

/* A process can change its root at any time, and no record says so. */
static void update_root(struct process_code *code, struct module_cache *cache, pid_t pid, pid_t tid)
{
    if (!code->origin.born_boot_ns)
        code->origin = origin_assumed(pid, module_cache_created_boot_ns(cache));
    struct root_folder *root = root_folder_retain(module_cache_root(cache, tid));
    if (!root || root == code->origin.root) {
        root_folder_release(root);
        return;
    }
    root_folder_release(code->origin.root);
    code->origin.root = root;
    origin_update(&code->origin, pid, tid);
}

static void start_generated(struct process_code *code, const struct code_request *request,
                            struct jit *parent, uint64_t forked_ns)
{
    origin_update(&code->origin, request->pid, request->tid);
    code->generated = module_new("[anonymous]", -1);
    code->generated->jit = jit_new(&code->origin, request->clock, parent, forked_ns);
    module_cache_watch(request->cache, code->generated->jit);
}

struct module *process_code_module(struct process_code *code, const struct code_request *request,
                                   const struct mapped_file *file)
{
    if (file->inode || !code->generated)
        update_root(code, request->cache, request->pid, request->tid);
    struct module *module =
        module_cache_find(request->cache, request->tid, code->origin.root, file);
    bool is_marker = module->fd >= 0 && jitdump_is_marker(file->path);
    if (!is_marker && (module->segments.count || module->moved || !may_be_generated(file)))
        return module;
    if (!code->generated)
        start_generated(code, request, NULL, 0);
    if (!is_marker)
        return code->generated;
    if (jit_file_is_trusted(module->fd, code->origin.user))
        jit_use_dump(code->generated->jit, fcntl(module->fd, F_DUPFD_CLOEXEC, 0));
    return module;
}

void process_code_fork(struct process_code *child, struct address_space *space,
                       const struct code_request *request, struct process_code *parent,
                       pid_t parent_pid, uint64_t time_ns)
{
    update_root(parent, request->cache, parent_pid, parent_pid);
    process_code_free(child);
    child->origin = origin_of_child(&parent->origin, request->pid);
    if (!parent->generated)
        return;
    /* From here on the two may put different code at one address. */
    start_generated(child, request, parent->generated->jit, time_ns);
    vec_each (mapping, space) {
        if (mapping->module == parent->generated) {
            module_release(mapping->module);
            mapping->module = module_retain(child->generated);
        }
    }
}

void process_code_exec(struct process_code *code)
{
    if (code->generated)
        jit_end(code->generated->jit);
    module_release(code->generated);
    code->generated = NULL;
}

void process_code_free(struct process_code *code)
{
    process_code_exec(code);
    origin_free(&code->origin);
}
