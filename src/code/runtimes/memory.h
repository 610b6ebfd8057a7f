/* Reads the memory of a runtime's process, without stopping it, if its type sets `reads_memory`.
 * Any thread may call these, and each is one system call.
 *
 * The memory is opened once, when the runtime starts, and the kernel ties that descriptor to the
 * address space. After an exit or an exec every read fails, whoever has the pid by then.
 *
 * What is read is the memory of now, and not of the sample. It may be half written, or hostile. */
#pragma once

#include "base/procfs.h"
#include "code/runtimes/runtime.h"

/* Reads as far as memory is mapped, and returns how much that was. */
size_t runtime_read_some(const struct runtime *runtime, uint64_t address, void *bytes, size_t size);

/* All of it, or false. */
static inline bool runtime_read(const struct runtime *runtime, uint64_t address, void *bytes,
                                size_t size)
{
    return runtime_read_some(runtime, address, bytes, size) == size;
}

/* An unsigned number of 1 to 8 bytes; 0 if it cannot be read. */
uint64_t runtime_read_number(const struct runtime *runtime, uint64_t address, size_t size);

static inline uint64_t runtime_read_word(const struct runtime *runtime, uint64_t address)
{
    return runtime_read_number(runtime, address, sizeof(uint64_t));
}

/* A string that ends with a NUL within `size` bytes. Otherwise false, and `text` is empty. */
bool runtime_read_text(const struct runtime *runtime, uint64_t address, char *text, size_t size);

/* Gives the address in the process of each symbol that a mapped file exports, or 0 if it has none.
 */
void runtime_find_exports(const struct mapped_file *file, const struct module *module,
                          const char *const *names, size_t count, uint64_t *addresses);

/* Sets `memory_fd`, or gives a note if that is not permitted. */
void runtime_open_memory(struct runtime *runtime, pid_t pid, pid_t tid);
