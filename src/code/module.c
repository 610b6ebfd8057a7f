#include "code/module.h"

#include <unistd.h>

#include "code/elf_symbols.h"
#include "code/kernel_symbols.h"

static void read_headers(struct module *module, Elf *elf)
{
    GElf_Ehdr header;
    size_t count;
    if (!gelf_getehdr(elf, &header) || elf_getphdrnum(elf, &count) < 0)
        return;
    module->entry = header.e_entry;
    module->is_go = elf_section(elf, ".gopclntab", &(GElf_Shdr){0});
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
    pthread_mutex_init(&module->symbols_lock, NULL);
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
    symbols_free(module->symbols);
    pthread_mutex_destroy(&module->symbols_lock);
    if (module->fd >= 0)
        close(module->fd);
    vec_free(&module->segments);
    free(module->path);
    free(module);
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

const struct symbols *module_symbols(struct module *module)
{
    pthread_mutex_lock(&module->symbols_lock);
    if (!module->symbols)
        module->symbols = module->is_kernel ? kernel_symbols_load("/proc/kallsyms")
                                            : elf_symbols_load(module->fd, module->path);
    pthread_mutex_unlock(&module->symbols_lock);
    return module->symbols;
}
