#include "code/module.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "code/elf/debug_file.h"
#include "code/runtimes/runtime.h"
#include "code/symbols/elf_symbols.h"
#include "code/symbols/kernel_symbols.h"
#include "code/unwind/trampoline_map.h"

static void read_headers(struct module *module, Elf *elf)
{
    GElf_Ehdr header;
    size_t count;
    if (!gelf_getehdr(elf, &header) || elf_getphdrnum(elf, &count) < 0)
        return;
    module->machine = header.e_machine;
    module->entry = header.e_entry;
    for (const struct runtime_type *const *type = runtime_types; *type; type++)
        if (!module->recognised_by && (*type)->recognises_file && (*type)->recognises_file(elf))
            module->recognised_by = *type;
    elf_build_id(elf, module->build_id);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr load;
        if (gelf_getphdr(elf, (int)i, &load) && load.p_type == PT_LOAD && load.p_flags & PF_X)
            vec_push(&module->segments,
                     (struct segment){load.p_vaddr, load.p_offset, load.p_filesz});
    }
}

struct module *module_new(const char *path, int fd)
{
    struct module *module = must_calloc(1, sizeof *module);
    module->path = must_strdup(path);
    module->fd = fd;
    module->references = 1;
    module->debug_fd = module->namer_fd = -1;
    pthread_mutex_init(&module->debug_lock, NULL);
    pthread_mutex_init(&module->symbols_lock, NULL);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        module->file_size = status.st_size;
        module->file_time = status.st_mtim;
    }
    Elf *elf = elf_open(fd);
    if (elf)
        read_headers(module, elf);
    elf_end(elf);
    return module;
}

struct module *module_new_kernel(void)
{
    struct module *module = module_new("[kernel]", -1);
    module->is_kernel = true;
    return module;
}

struct module *module_new_generated(const char *path)
{
    struct module *module = module_new(path, -1);
    module->is_generated = true;
    module->symbols = must_calloc(1, sizeof *module->symbols);
    return module;
}

struct module *module_retain(struct module *module)
{
    module->references++;
    return module;
}

void module_release(struct module *module)
{
    if (!module || --module->references)
        return;
    cfi_free(module->cfi);
    trampoline_map_free(module->trampolines);
    runtime_free(module->runtime);
    if (module->runtime_file)
        module->recognised_by->close_file(module->runtime_file);
    root_folder_release(module->root);
    symbols_free(module->symbols);
    pthread_mutex_destroy(&module->symbols_lock);
    pthread_mutex_destroy(&module->debug_lock);
    file_close(&module->debug_fd);
    file_close(&module->namer_fd);
    file_close(&module->fd);
    vec_free(&module->segments);
    free(module->path);
    free(module);
}

bool module_file_is_unchanged(const struct module *module)
{
    struct stat now;
    return module->fd >= 0 && fstat(module->fd, &now) == 0 && now.st_size == module->file_size &&
           memcmp(&now.st_mtim, &module->file_time, sizeof now.st_mtim) == 0;
}

uint64_t module_address_of(const struct module *module, uint64_t file_offset, uint64_t size)
{
    vec_each (segment, &module->segments)
        if (segment->file_offset < file_offset + size &&
            file_offset < segment->file_offset + segment->size)
            return file_offset - segment->file_offset + segment->address;
    return file_offset;
}

size_t module_read_code(const struct module *module, uint64_t address, void *bytes, size_t size)
{
    vec_each (segment, &module->segments) {
        uint64_t offset = address - segment->address;
        if (offset < segment->size) {
            ssize_t got = pread(module->fd, bytes, MIN(size, segment->size - offset),
                                (off_t)(segment->file_offset + offset));
            return got < 0 ? 0 : (size_t)got;
        }
    }
    return 0;
}

enum call_kind module_call_before(const struct module *module, const struct arch *arch,
                                  uint64_t return_address, uint64_t *target)
{
    uint8_t code[CALL_BYTES];
    if (module_read_code(module, return_address - CALL_BYTES, code, CALL_BYTES) < CALL_BYTES)
        return CALL_NONE;
    return arch->call_before(code, return_address, target);
}

bool module_holds_the_same_build(const struct module *module)
{
    if (module_file_is_unchanged(module))
        return true;
    char build_id[BUILD_ID_TEXT_SIZE];
    Elf *elf = elf_open(module->fd);
    elf_build_id(elf, build_id);
    elf_end(elf);
    return build_id[0] && strcmp(build_id, module->build_id) == 0;
}

int module_debug_fd(struct module *module)
{
    pthread_mutex_lock(&module->debug_lock);
    if (!module->has_sought_debug_file) {
        Elf *elf = elf_open(module_holds_the_same_build(module) ? module->fd : -1);
        if (elf && !elf_section(elf, ".debug_info", &(GElf_Shdr){0}))
            module->debug_fd = debug_file_open(elf, module->path, module->root);
        elf_end(elf);
        root_folder_release(module->root);
        module->root = NULL;
        module->has_sought_debug_file = true;
    }
    pthread_mutex_unlock(&module->debug_lock);
    return module->debug_fd;
}

void *module_runtime_file(struct module *module)
{
    if (module->runtime_file)
        return module->runtime_file;
    pthread_mutex_lock(&module->debug_lock);
    if (!module->runtime_file)
        module->runtime_file = module->recognised_by->open_file(module);
    pthread_mutex_unlock(&module->debug_lock);
    return module->runtime_file;
}

/* The caller holds the lock. */
static void load_symbols(struct module *module)
{
    if (module->symbols)
        return;
    if (module->is_kernel) {
        module->symbols = kernel_symbols_load("/proc/kallsyms");
        return;
    }
    int fd = module_holds_the_same_build(module) ? module->fd : -1;
    module->symbols =
        module->is_view ? elf_symbols_load(-1, -1) : elf_symbols_load(fd, module_debug_fd(module));
    if (module->recognised_by && module->recognised_by->add_symbols) {
        module->recognised_by->add_symbols(module, module->symbols);
        symbols_finish(module->symbols);
    }
    module->symbols_memory = symbols_memory(module->symbols);
}

const struct symbols *module_symbols(struct module *module)
{
    pthread_mutex_lock(&module->symbols_lock);
    load_symbols(module);
    module->are_symbols_pinned = true;
    module->symbols_memory = 0;
    pthread_mutex_unlock(&module->symbols_lock);
    return module->symbols;
}

const struct symbols *module_borrow_symbols(struct module *module)
{
    pthread_mutex_lock(&module->symbols_lock);
    load_symbols(module);
    module->symbols_borrowers++;
    pthread_mutex_unlock(&module->symbols_lock);
    return module->symbols;
}

/* The caller holds the lock. Names that could not be read again are kept. */
static void drop_symbols_if_over_budget(struct module *module)
{
    if (module->is_over_budget && module->symbols && !module->are_symbols_pinned &&
        !module->symbols_borrowers && module_file_is_unchanged(module)) {
        symbols_free(module->symbols);
        module->symbols = NULL;
    }
}

void module_return_symbols(struct module *module)
{
    pthread_mutex_lock(&module->symbols_lock);
    module->symbols_borrowers--;
    drop_symbols_if_over_budget(module);
    pthread_mutex_unlock(&module->symbols_lock);
}

size_t module_memory(const struct module *module)
{
    return module->symbols_memory + (module->cfi ? cfi_memory(module->cfi) : 0);
}

void module_set_over_budget(struct module *module, bool is_over)
{
    module->is_over_budget = is_over;
    if (is_over && module->cfi)
        cfi_trim(module->cfi);
    if (is_over && pthread_mutex_trylock(&module->symbols_lock) == 0) {
        drop_symbols_if_over_budget(module);
        pthread_mutex_unlock(&module->symbols_lock);
    }
}
