/* A growable array whose growth can fail. Code inside another program must not exit for lack of
 * memory, as base/vec.h does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIST_MAX_COUNT (1u << 24)

/* All zeros is empty. The owner frees `items`. */
#define LIST(type)                \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }

/* Returns the items, wherever they now are. On failure the capacity stays as it was. */
static inline void *list_grow(void *items, uint32_t *capacity, size_t wanted, size_t item_size)
{
    size_t larger = wanted * 2 + 8;
    void *moved = wanted <= LIST_MAX_COUNT ? realloc(items, larger * item_size) : NULL;
    if (!moved)
        return items;
    *capacity = larger;
    return moved;
}

/* Each says whether it succeeded. */
#define list_reserve(list, more)                                                                  \
    ((size_t)(list)->count + (more) <= (list)->capacity ||                                        \
     ((list)->items = list_grow((list)->items, &(list)->capacity, (size_t)(list)->count + (more), \
                                sizeof *(list)->items),                                           \
      (size_t)(list)->count + (more) <= (list)->capacity))
#define list_push(list, ...) \
    (list_reserve(list, 1) && ((list)->items[(list)->count++] = (__VA_ARGS__), true))
