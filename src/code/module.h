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
    int namer_fd;        /* If not -1, the kernel is asked for names: see kernel_symbols_ask(). */
    bool is_from_memory; /* The file was out of reach, and `fd` is what was loaded of it. */
    bool is_generated;   /* Its names came from a runtime, and are not mangled. */
    bool is_view;        /* Its runtime made it, to give a file's code other names than ELF's. */
    struct runtime *runtime; /* Owned. If set, this has the names in place of `symbols`. */
    const struct runtime_type *recognised_by; /* The runtime whose file this is, or NULL. */
    struct root_folder *root; /* Where its debug file may be. Released once that is sought. */
    struct trampoline_map *trampolines; /* Set if it is the call tracer's trampolines. */
    off_t file_size;
    struct timespec file_time;
    char build_id[BUILD_ID_TEXT_SIZE];
    uint16_t machine; /* ELF's number for it; 0 if the file is no ELF file. */
    uint64_t entry;
    VEC(struct segment) segments; /* The executable ones. */

    atomic_uint references;
    struct cfi *_Atomic cfi;

    pthread_mutex_t debug_lock; /* For what is read on first use, below. */
    void *_Atomic runtime_file;
    bool has_sought_debug_file;
    int debug_fd;

    pthread_mutex_t symbols_lock;
    struct symbols *symbols;
    bool are_symbols_pinned;
    unsigned symbols_borrowers;
    atomic_size_t symbols_memory; /* Of those that may be dropped, even while they are. */
    atomic_bool is_over_budget;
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

/* Copying over a file keeps its inode, so the descriptor then leads to another program. */
bool module_holds_the_same_build(const struct module *module);

/* Its separate debug file, which is sought on first use and stays the module's; or -1. */
int module_debug_fd(struct module *module);

/* What the runtime that recognised the file has read of it. */
void *module_runtime_file(struct module *module);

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
        struct cfi *made = cfi_new(module, arch), *none = NULL;
        if (!atomic_compare_exchange_strong(&module->cfi, &none, made))
            cfi_free(made);
    }
    return module->cfi;
}

/* Loaded on first use, which can take a while, and kept as long as the module. For any thread. */
const struct symbols *module_symbols(struct module *module);

/* The same, but they may be dropped once they are returned, and are then loaded again. */
const struct symbols *module_borrow_symbols(struct module *module);
void module_return_symbols(struct module *module);

/* About how much its symbols and CFI take that could be dropped. */
size_t module_memory(const struct module *module);

/* While a module is over its cache's budget, those are dropped after use. This never waits. */
void module_set_over_budget(struct module *module, bool is_over);
