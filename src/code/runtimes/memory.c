#include "code/runtimes/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

size_t runtime_read_some(const struct runtime *runtime, uint64_t address, void *bytes, size_t size)
{
    if (address > INT64_MAX - size || runtime->memory_fd < 0)
        return 0;
    ssize_t got = pread(runtime->memory_fd, bytes, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

uint64_t runtime_read_number(const struct runtime *runtime, uint64_t address, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)];
    struct cursor in = cursor_over(bytes, runtime_read_some(runtime, address, bytes, size));
    return cursor_fixed(&in, size);
}

bool runtime_read_text(const struct runtime *runtime, uint64_t address, char *text, size_t size)
{
    if (memchr(text, 0, runtime_read_some(runtime, address, text, size)))
        return true;
    text[0] = '\0';
    return false;
}

void runtime_find_exports(const struct mapped_file *file, const struct module *module,
                          const char *const *names, size_t count, uint64_t *addresses)
{
    uint64_t bias = file->start - module_address_of(module, file->file_offset, file->size);
    Elf *elf = elf_open(module->fd);
    GElf_Sym symbol;
    for (size_t i = 0; i < count; i++)
        addresses[i] =
            elf && elf_exported_symbol(elf, names[i], &symbol) ? bias + symbol.st_value : 0;
    elf_end(elf);
}

void runtime_open_memory(struct runtime *runtime, pid_t pid, pid_t tid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", pid, tid);
    runtime->memory_fd = open(path, O_RDONLY | O_CLOEXEC);
    /* A process that is exiting refuses too. */
    if (runtime->memory_fd < 0 && (errno == EACCES || errno == EPERM) && procfs_has_memory(tid))
        runtime_note(runtime,
                     "%s functions have no names, because reading the target's memory is not "
                     "permitted; run as root, or let rearview launch the program",
                     runtime->type->language);
}
