/* A module is a file of code that some process has mapped. Its descriptor is kept open from the
 * moment that it is first seen, so it can be unwound and named after dlclose, exit or deletion. It
 * is counted by reference, and any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "code/elf/elf_file.h"
#include "code/process/root_folder.h"
#include "code/symbols/symbols.h"
#include "code/unwind/cfi.h"

#define ANONYMOUS_PATH "[anonymous]"
#define JIT_PATH "[jit]"

struct trampoline_map;
struct runtime;
struct runtime_type;

struct segment {
    uint64_t address, file_offset, size;
};

struct module {
    char *path;
    int fd; /* -1 when there is no file to read. */
    bool is_kernel;
    bool is_from_memory;     /* The file was out of reach, and `fd` is what was loaded of it. */
    bool is_generated;       /* Its names came from a runtime, and are not mangled. */
    struct runtime *runtime; /* Owned. If set, this has the names in place of `symbols`. */
    const struct runtime_type *recognised_by; /* The runtime whose file this is, or NULL. */
    struct root_folder *root; /* Where its debug file may be. Released once symbols are loaded. */
    struct trampoline_map *trampolines; /* Set if it is the call tracer's trampolines. */
    off_t file_size;
    struct timespec file_time;
    char build_id[BUILD_ID_TEXT_SIZE];
    uint64_t entry;
    VEC(struct segment) segments; /* The executable ones. */

    atomic_uint references;
    struct cfi *_Atomic cfi;
    pthread_mutex_t symbols_lock;
    struct symbols *symbols;
};

/* Takes the descriptor. */
struct module *module_new(const char *path, int fd);
struct module *module_new_kernel(void);

/* With an empty table of symbols, for the caller to fill before it shares the module. */
struct module *module_new_generated(const char *path);

struct module *module_retain(struct module *module);
void module_release(struct module *module);

/* False if there is no file, or it has been written to since it was opened. */
bool module_file_is_unchanged(const struct module *module);

/* The address that the file gives to the start of a mapping of these bytes. */
uint64_t module_address_of(const struct module *module, uint64_t file_offset, uint64_t size);

/* Reads code from the file, up to the end of its segment. Returns how much. */
size_t module_read_code(const struct module *module, uint64_t address, void *bytes, size_t size);

/* What kind of call has this return address. A direct one also gives its target. */
enum call_kind module_call_before(const struct module *module, const struct arch *arch,
                                  uint64_t return_address, uint64_t *target);

/* Loaded on first use. For any thread. */
static inline struct cfi *module_cfi(struct module *module, const struct arch *arch)
{
    if (!module->cfi) {
        struct cfi *made = cfi_new(module->fd, arch), *none = NULL;
        if (!atomic_compare_exchange_strong(&module->cfi, &none, made))
            cfi_free(made);
    }
    return module->cfi;
}

/* Loaded on first use, which can take a while. For any thread. */
const struct symbols *module_symbols(struct module *module);
