#include "base/intern.h"

static uint64_t fnv1a(const uint8_t *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325u;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3u;
    return hash;
}

/* Leaves `key` where the bytes are, or would go. */
static uint32_t probe(const struct intern *table, const void *bytes, size_t size, uint64_t *key)
{
    *key = fnv1a(bytes, size);
    for (uintptr_t id; (id = map_number(&table->by_hash, *key)); ++*key) {
        const struct interned *known = &table->entries.items[id - 1];
        if (known->size == size && memcmp(known->bytes, bytes, size) == 0)
            return (uint32_t)id;
    }
    return 0;
}

uint32_t intern_find(const struct intern *table, const void *bytes, size_t size)
{
    return probe(table, bytes, size, &(uint64_t){0});
}

uint32_t intern_bytes(struct intern *table, const void *bytes, size_t size)
{
    uint64_t key;
    uint32_t id = probe(table, bytes, size, &key);
    if (id)
        return id;
    vec_push(&table->entries,
             (struct interned){memcpy(must_calloc(size + 1, 1), bytes, size), size});
    map_set_number(&table->by_hash, key, table->entries.count);
    return (uint32_t)table->entries.count;
}

uint32_t intern_text(struct intern *table, const char *text)
{
    return intern_bytes(table, text, strlen(text));
}

void intern_free(struct intern *table)
{
    vec_each (entry, &table->entries)
        free(entry->bytes);
    vec_free(&table->entries);
    map_free(&table->by_hash);
}
