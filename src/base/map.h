/* A hash map from 64-bit keys to numbers or pointers. A value cannot be zero, which means absent.
 * All zeros is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    union {
        uintptr_t number;
        void *pointer;
    };
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* One key from two ids. */
static inline uint64_t map_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline size_t map_home(const struct map *map, uint64_t key)
{
    uint64_t mixed = (key ^ key >> 32) * 0x9e3779b97f4a7c15u;
    return (mixed >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it would go. The map must have capacity. */
static inline struct map_entry *map_probe(const struct map *map, uint64_t key)
{
    size_t at = map_home(map, key);
    while (map->entries[at].number && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

/* Zero if the key is absent. */
static inline uintptr_t map_number(const struct map *map, uint64_t key)
{
    return map->entries ? map_probe(map, key)->number : 0;
}

static inline void *map_pointer(const struct map *map, uint64_t key)
{
    return map->entries ? map_probe(map, key)->pointer : NULL;
}

void map_set_number(struct map *map, uint64_t key, uintptr_t number);
void map_set_pointer(struct map *map, uint64_t key, void *pointer);
void map_remove(struct map *map, uint64_t key);

/* The object for the key. If there is none, it allocates `size` bytes of zeros and adds them. */
void *map_object(struct map *map, uint64_t key, size_t size);

/* Each leaves an empty map. The second also calls free() on each pointer. */
void map_free(struct map *map);
void map_free_objects(struct map *map);

/* The map must not change during the loop. */
#define map_each(entry, map)                                         \
    for (struct map_entry *entry = (map)->entries;                   \
         entry && entry < (map)->entries + (map)->capacity; entry++) \
        if (!entry->number) {                                        \
        } else
