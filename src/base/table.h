/* A growable array whose rows are also found by a 64-bit key. The macros of base/vec.h work on it,
 * and its rows are in the order that their keys first came. All zeros is an empty one. Once it has
 * been sorted, its keys no longer find the right rows. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

/* The members of a struct that is such a table. */
#define TABLE_OF(type)      \
    type *items;            \
    size_t count, capacity; \
    struct map places

/* The address of the key's row, which is added with all zeros if the key is new. */
#define table_at(table, key)                                                     \
    ({                                                                           \
        uint64_t key_ = (key);                                                   \
        size_t place_ = map_number(&(table)->places, key_);                      \
        if (!place_)                                                             \
            map_set_number(&(table)->places, key_, place_ = (table)->count + 1); \
        vec_at(table, place_ - 1);                                               \
    })

/* The address of the key's row, or NULL. */
#define table_find(table, key)                             \
    ({                                                     \
        size_t found_ = map_number(&(table)->places, key); \
        found_ ? &(table)->items[found_ - 1] : NULL;       \
    })

#define table_free(table) (vec_free(table), map_free(&(table)->places))
