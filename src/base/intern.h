/* Keeps one copy of each byte string and numbers them from 1. All zeros is an empty table. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct interned {
    char *bytes; /* Aligned, followed by a NUL, and in place until the table is freed. */
    size_t size;
};

struct intern {
    VEC(struct interned) entries;
    struct map by_hash;
};

uint32_t intern_bytes(struct intern *table, const void *bytes, size_t size);
uint32_t intern_text(struct intern *table, const char *text);

/* 0 if it is not there. */
uint32_t intern_find(const struct intern *table, const void *bytes, size_t size);

static inline const char *intern_get(const struct intern *table, uint32_t id)
{
    return table->entries.items[id - 1].bytes;
}

void intern_free(struct intern *table);
