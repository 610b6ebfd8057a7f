#include "code/process/remapped_text.h"

#include <unistd.h>

#define COMPARED_SIZE 256

/* The nearest mappings of files below and above. Their paths are owned. */
struct neighbours {
    const struct mapped_file *memory;
    struct mapped_file files[2];
};

static void consider(void *context, const struct mapped_file *file)
{
    struct neighbours *neighbours = context;
    bool is_above = file->start > neighbours->memory->start;
    struct mapped_file *kept = &neighbours->files[is_above];
    if (!mapping_has_file(file) || file->inode == neighbours->memory->inode ||
        (is_above && kept->path))
        return;
    free((char *)kept->path);
    *kept = *file;
    kept->path = must_strdup(file->path);
}

/* Memory that cannot be read, or has yet to be filled, is no evidence against it. */
static bool holds_other_code(const struct module *module, pid_t tid, uint64_t at, uint64_t bias)
{
    uint8_t stored[COMPARED_SIZE], loaded[COMPARED_SIZE], zeros[COMPARED_SIZE] = {0};
    size_t size = module_read_code(module, at - bias, stored, sizeof stored);
    return procfs_read_memory(tid, at, loaded, size) == (ssize_t)size &&
           memcmp(loaded, zeros, size) != 0 && memcmp(loaded, stored, size) != 0;
}

static bool fits(const struct module *module, pid_t tid, uint64_t bias, struct mapped_file *mapping)
{
    vec_each (text, &module->segments) {
        uint64_t start = MAX(mapping->start, text->address + bias);
        uint64_t end = MIN(mapping->start + mapping->size, text->address + bias + text->size);
        if (start < end && !holds_other_code(module, tid, start, bias)) {
            mapping->start = start;
            mapping->size = end - start;
            mapping->file_offset = start - bias - text->address + text->file_offset;
            return true;
        }
    }
    return false;
}

/* Segments may share a page of the file, so each that the neighbour may be a part of is tried. */
static bool is_text_of(const struct module *module, pid_t tid, const struct mapped_file *neighbour,
                       struct mapped_file *mapping)
{
    Elf *elf = elf_open(module->fd);
    bool is_found = false;
    GElf_Phdr load;
    for (int i = 0; !is_found && gelf_getphdr(elf, i, &load); i++) {
        uint64_t first = load.p_offset - load.p_offset % (uint64_t)getpagesize();
        uint64_t bias = neighbour->start - (neighbour->file_offset - load.p_offset + load.p_vaddr);
        is_found = load.p_type == PT_LOAD && neighbour->file_offset >= first &&
                   neighbour->file_offset < load.p_offset + load.p_filesz &&
                   fits(module, tid, bias, mapping);
    }
    elf_end(elf);
    return is_found;
}

struct module *remapped_text_find(const struct code_request *request, struct root_folder *root,
                                  struct mapped_file *mapping)
{
    struct neighbours neighbours = {.memory = mapping};
    procfs_all_mappings(request->tid, consider, &neighbours);
    struct module *found = NULL;
    for (struct mapped_file *file = neighbours.files; file < neighbours.files + 2; file++) {
        struct module *module = file->path && !found
                                    ? module_cache_find(request->cache, request->tid, root, file)
                                    : NULL;
        if (module && is_text_of(module, request->tid, file, mapping)) {
            found = module;
            mapping->device = file->device;
            mapping->inode = file->inode;
            mapping->path = module->path;
        }
        free((char *)file->path);
    }
    return found;
}
