#include "base/map.h"

#include "base/alloc.h"

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = must_calloc(map->capacity, sizeof *map->entries);
    map_each (entry, &old)
        *map_probe(map, entry->key) = *entry;
    free(old.entries);
}

void map_set_number(struct map *map, uint64_t key, uintptr_t number)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_entry *entry = map_probe(map, key);
    map->count += !entry->number;
    *entry = (struct map_entry){.key = key, .number = number};
}

void map_set_pointer(struct map *map, uint64_t key, void *pointer)
{
    map_set_number(map, key, (uintptr_t)pointer);
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_number(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->entries);
    /* Entries that probed past the hole move back into it, so no tombstones are needed. */
    for (size_t at = (hole + 1) & mask; map->entries[at].number; at = (at + 1) & mask) {
        size_t home = map_home(map, map->entries[at].key);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].number = 0;
    map->count--;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

void *map_object(struct map *map, uint64_t key, size_t size)
{
    void *object = map_pointer(map, key);
    if (!object)
        map_set_pointer(map, key, object = must_calloc(1, size));
    return object;
}

void map_free_objects(struct map *map)
{
    map_each (entry, map)
        free(entry->pointer);
    map_free(map);
}
