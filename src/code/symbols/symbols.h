/* A symbol table: one module's functions, by address. Add symbols, and then finish it. After that
 * it does not change, so threads can share it. */
#pragma once

#include "base/buffer.h"
#include "code/elf/fde.h"

#define MAX_NAME_SIZE 4096

enum symbol_flags {
    SYMBOL_LOCAL = 1,
    SYMBOL_RESOLVER = 2, /* An IFUNC: this code picks the real function at load time. */
    SYMBOL_STUB = 4,     /* A PLT entry. */
    SYMBOL_UNSIZED = 8,  /* The size is only an upper bound. */
};

struct symbol {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* An offset into the table's names. */
    uint8_t flags;
};

struct symbols {
    VEC(struct symbol) named; /* By start; among aliases, the best name is last. */
    struct fde_table bounds;
    struct buffer names;
};

void symbols_add(struct symbols *symbols, const char *name, size_t name_size, uint64_t start,
                 uint64_t size, unsigned flags);

/* Sorts, and ends each unsized symbol at its FDE's end or else where the next function starts. */
void symbols_finish(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

static inline size_t symbols_memory(const struct symbols *symbols)
{
    return symbols->named.capacity * sizeof *symbols->named.items +
           symbols->bounds.capacity * sizeof *symbols->bounds.items + symbols->names.capacity;
}

static inline const char *symbol_name(const struct symbols *symbols, const struct symbol *symbol)
{
    return (const char *)symbols->names.items + symbol->name;
}

struct found_function {
    uint64_t start;
    const char *name; /* Mangled; empty if it has none. */
};

/* With no name, the start is the FDE's; with no FDE either, it is the address itself. */
struct found_function symbols_find(const struct symbols *symbols, uint64_t address);
